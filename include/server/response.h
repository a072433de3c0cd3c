#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace webhooks::server {

struct Response {
  int status = 0;
  std::string content_type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

// An error in Svix's shape. The texts are the server's own, and hold nothing that JSON would have to escape.
inline Response error(int status, std::string_view code, std::string_view detail) {
  std::string body = R"({"code":")";
  body.append(code).append(R"(","detail":")").append(detail).append(R"("})");
  return {status, "application/json", std::move(body), {}};
}

inline Response unavailable() {
  return error(503, "unavailable",
               "The database did not answer. Repeat the request with the same idempotency key.");
}

}  // namespace webhooks::server
