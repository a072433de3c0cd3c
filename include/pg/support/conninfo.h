#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/time.h"

namespace webhooks::pg {

// A connection string in either of libpq's forms.
struct Conninfo {
  struct Host {
    std::string name;     // or a socket's folder
    std::string address;  // empty if the string gives none
    std::string port;
  };

  // Throws Refusal, which quotes nothing of the text.
  explicit Conninfo(std::string_view text);

  std::vector<Host> hosts;
  std::map<std::string, std::string> options;  // all but those in `hosts`
  Micros timeout = 10 * kSecond;               // connect_timeout
};

}  // namespace webhooks::pg
