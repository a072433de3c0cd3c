#include "core/excerpt.h"

#include <openssl/asn1.h>

#include <algorithm>

#include "core/encoding.h"

namespace webhooks {
namespace {

bool is_text(unsigned long code) {
  if (code < 0xa0) return (code >= ' ' && code <= '~') || code == '\t' || code == '\n' || code == '\r';
  return code < 0xd800 || (code > 0xdfff && code <= 0x10ffff);
}

}  // namespace

std::string excerpt(std::string_view bytes, std::size_t limit) {
  std::string text;
  while (!bytes.empty()) {
    unsigned long code = 0;
    const int size =
        UTF8_getc(octets(bytes), static_cast<int>(std::min<std::size_t>(bytes.size(), 4)), &code);
    const std::string_view character = size > 0 && is_text(code) ? bytes.substr(0, size) : "\ufffd";
    if (text.size() + character.size() > limit) break;
    text += character;
    bytes.remove_prefix(std::max(size, 1));
  }
  return text;
}

}  // namespace webhooks
