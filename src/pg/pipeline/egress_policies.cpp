#include "pg/pipeline/egress_policies.h"

#include "pg/store/administration.h"
#include "pg/support/files.h"
#include "pg/support/guard.h"
#include "pg/support/settings.h"

extern "C" {
#include <utils/timestamp.h>
}

namespace webhooks::pg {

Configure load_egress_policies(std::string& problem) {
  problem.clear();
  const auto pem = [&](const char* setting, const std::string& path, FileKind kind) -> std::string {
    try {
      if (path.empty()) return "";
      std::string text = read_file(setting, path, kind);
      // A file that is not PEM must be refused here. Once joined to another file's certificates, it would be
      // skipped as a comment.
      const std::size_t start = text.find("-----BEGIN ");
      if (start == std::string::npos) {
        throw Error(ERRCODE_CONFIG_FILE_ERROR, "\"" + path + "\", " + setting + ", is not in PEM format", "");
      }
      return text.substr(start);  // without a byte order mark
    } catch (const Error& error) {
      problem = error.what();
      // The sender cannot parse this, so it holds the policy's requests.
      return "-----BEGIN CERTIFICATE-----\nunreadable\n-----END CERTIFICATE-----\n";
    }
  };

  EgressPolicy base;
  base.allow_loopback = settings.allow_loopback;
  base.ports = allowed_ports();
  base.proxy = settings.proxy;
  base.ca_pem = pem("webhooks.ca_file", settings.ca_file, FileKind::kPublic);
  Configure configure{dns_servers(), static_cast<std::uint32_t>(settings.max_concurrency), {base}};
  configure.excerpt_size = settings.response_excerpt_size;
  configure.reloaded_at = PgReloadTime;

  for (const StoredProfile& profile : read_profiles()) {
    EgressPolicy& policy = configure.policies.emplace_back(base);
    policy.name = profile.name;
    if (!profile.ports.empty()) policy.ports = profile.ports;
    policy.networks = profile.networks;
    policy.allow_http = profile.allow_http;
    if (!profile.proxy.empty()) policy.proxy = profile.proxy;
    const std::string authorities = pem("a profile's ca_file", profile.ca_file, FileKind::kPublic);
    if (!authorities.empty()) policy.ca_pem += "\n" + authorities;
    policy.client_cert_pem = pem("a profile's client_cert_file", profile.client_cert_file, FileKind::kPublic);
    policy.client_key_pem = pem("a profile's client_key_file", profile.client_key_file, FileKind::kSecret);
  }
  return configure;
}

}  // namespace webhooks::pg
