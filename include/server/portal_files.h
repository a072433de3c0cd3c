#pragma once

// The portal as it is built into the program. portal/build.js writes the definitions.

#include <span>
#include <string_view>

namespace webhooks::server {

struct PortalFile {
  std::string_view name;  // has a hash of the content in it
  std::string_view content_type;
  std::string_view content;
  std::string_view gzipped;
};

extern const std::span<const PortalFile> kPortalFiles;
// HTML, with {{name}}, {{accent}} and {{logo}} still to be filled in.
extern const std::string_view kPortalPage;

}  // namespace webhooks::server
