#pragma once

// What is served under /portal. It needs no token: the page holds no data, and asks the API for all that it
// shows.

#include <string>
#include <string_view>

#include "server/request.h"
#include "server/response.h"

namespace webhooks::server {

class Portal {
 public:
  // Each takes an option's value, where empty means none, and throws std::invalid_argument.
  void set_name(std::string_view name);
  void set_accent(std::string_view colour);
  void set_logo(std::string_view path);
  void set_frame_origins(std::string_view origins);

  [[nodiscard]] Response answer(const Request& request) const;

 private:
  [[nodiscard]] Response page() const;
  [[nodiscard]] Response logo() const;

  std::string name_;    // as HTML
  std::string accent_;  // #rrggbb
  std::string logo_;
  std::string logo_type_;
  std::string frame_origins_;  // each after a space
};

}  // namespace webhooks::server
