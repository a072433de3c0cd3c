#include "server/portal.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <stdexcept>

#include "core/encoding.h"
#include "server/portal_files.h"

namespace webhooks::server {
namespace {

constexpr std::size_t kMaxLogoSize = 100'000;

// Trusted Types make the browser refuse to turn any string into markup or script.
constexpr std::string_view kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'; "
    "frame-ancestors";

// What a browser's tab shows when there is no logo.
constexpr std::string_view kIcon =
    "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'><path d='M15 1L1 7l5.5 2.5L9 15z' "
    "fill='#6d66ee'/></svg>";

bool consists_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

// A scheme, a host that may begin with "*.", and perhaps a port.
bool is_origin(std::string_view text) {
  if (!text.starts_with("https://") && !text.starts_with("http://")) return false;
  text.remove_prefix(text.find('/') + 2);
  if (text.starts_with("*.")) text.remove_prefix(2);
  const std::size_t colon = text.find(':');
  return consists_of(text.substr(0, colon), "abcdefghijklmnopqrstuvwxyz0123456789.-") &&
         (colon == std::string_view::npos || consists_of(text.substr(colon + 1), "0123456789"));
}

void fill_in(std::string& page, std::string_view placeholder, std::string_view value) {
  page.replace(page.find(placeholder), placeholder.size(), value);
}

}  // namespace

void Portal::set_name(std::string_view name) {
  name_.clear();
  for (const char c : name) name_ += c == '&' ? "&amp;" : c == '"' ? "&quot;" : std::string(1, c);
}

void Portal::set_accent(std::string_view colour) {
  if (colour.empty()) return;
  const std::string digits = lower_case(colour.substr(colour.starts_with('#') ? 1 : 0));
  if (!consists_of(digits, "0123456789abcdef") || (digits.size() != 3 && digits.size() != 6))
    throw std::invalid_argument("needs a colour in hexadecimal, such as #0a7c66");
  accent_ = "#";
  for (const char digit : digits) accent_.append(6 / digits.size(), digit);
}

void Portal::set_logo(std::string_view path) {
  if (path.empty()) return;
  const std::map<std::string, std::string> types = {{".svg", "image/svg+xml"},
                                                    {".png", "image/png"},
                                                    {".jpg", "image/jpeg"},
                                                    {".jpeg", "image/jpeg"},
                                                    {".webp", "image/webp"}};
  const auto type = types.find(lower_case(std::filesystem::path(path).extension().string()));
  if (type == types.end() || path.find("://") != std::string_view::npos)
    throw std::invalid_argument("needs the path of an SVG, PNG, JPEG or WebP file");
  logo_type_ = type->second;
  logo_.resize(kMaxLogoSize + 1);
  std::ifstream file(std::string(path), std::ios::binary);
  logo_.resize(file.read(logo_.data(), std::ssize(logo_)).gcount());
  if (logo_.empty()) throw std::invalid_argument("names a file that is empty or cannot be read");
  if (logo_.size() > kMaxLogoSize) throw std::invalid_argument("names a file of more than 100 kB");
}

void Portal::set_frame_origins(std::string_view origins) {
  std::string list = lower_case(origins);
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  for (std::string origin; words >> origin;) {
    if (origin.ends_with('/')) origin.pop_back();
    if (!is_origin(origin))
      throw std::invalid_argument("needs origins without a path, such as https://app.example.com");
    frame_origins_ += " " + origin;
  }
}

Response Portal::page() const {
  std::string html(kPortalPage);
  fill_in(html, "{{logo}}", logo_.empty() ? "" : "portal/logo");
  fill_in(html, "{{accent}}", accent_);
  fill_in(html, "{{name}}", name_);  // Last, since a name may look like a placeholder.
  return {200,
          "text/html; charset=utf-8",
          std::move(html),
          {{"Content-Security-Policy",
            std::string(kPagePolicy) + (frame_origins_.empty() ? " 'none'" : frame_origins_)},
           {"Referrer-Policy", "no-referrer"},
           {"Cache-Control", "no-cache"}}};
}

// An SVG file that is opened by itself could otherwise run script on this origin.
Response Portal::logo() const {
  return {
      200,
      logo_.empty() ? "image/svg+xml" : logo_type_,
      logo_.empty() ? std::string(kIcon) : logo_,
      {{"Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"},
       {"Cache-Control", "max-age=3600"}}};
}

Response Portal::answer(const Request& request) const {
  if (request.path.size() == 1) {
    // The page's own URLs are relative, so that a proxy may put it under a prefix. A final slash would shift
    // them.
    return request.has_final_slash ? Response{308, "", "", {{"Location", "../portal"}}} : page();
  }
  const std::string name = request.path.size() == 2 ? request.path[1] : "";
  if (name == "logo") return logo();
  const auto file = std::ranges::find(kPortalFiles, name, &PortalFile::name);
  if (file == kPortalFiles.end()) return error(404, "not_found", "The portal has no such file.");
  Response response{200,
                    std::string(file->content_type),
                    std::string(request.accepts_gzip ? file->gzipped : file->content),
                    {{"Cache-Control", "max-age=31536000, immutable"}, {"Vary", "Accept-Encoding"}}};
  if (request.accepts_gzip) response.headers.emplace_back("Content-Encoding", "gzip");
  return response;
}

}  // namespace webhooks::server
