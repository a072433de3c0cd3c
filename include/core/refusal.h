#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace webhooks {

// Input that breaks a rule. The texts reach users and logs, so they never quote a secret.
class Refusal : public std::runtime_error {
 public:
  Refusal(const std::string& rule, std::string hint) : std::runtime_error(rule), hint_(std::move(hint)) {}
  [[nodiscard]] const std::string& hint() const { return hint_; }

 private:
  std::string hint_;
};

}  // namespace webhooks
