#pragma once

// Finds values in JSON text without parsing it. The server's parser is no use here: it recurses, rewrites
// numbers, and refuses \u0000 and lone surrogates, all of which a payload may hold. Text that is not JSON
// gives a meaningless result, but is never read out of bounds.

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace webhooks {

inline constexpr std::string_view kJsonSpace = " \t\r\n";

// The position after the string whose opening quote is at `start`.
std::size_t end_of_json_string(std::string_view json, std::size_t start);
// Takes the digits of a \u escape off the front, and a second escape too if the two are a surrogate pair.
char32_t take_code_point(std::string_view& text);
// What the text between a string's quotes stands for. A lone surrogate becomes bytes that no UTF-8 has.
std::string unescape_json(std::string_view text);

// A set of paths, which are all looked up in one pass over a document.
class JsonPaths {
 public:
  static constexpr std::size_t kMaxDepth = 32;  // of a path; a document may be of any depth

  // Each step is a key, or an index counted from 0. Returns the path's place in the result of find().
  std::size_t add(const std::vector<std::string>& steps);
  // A step that several paths start with counts once.
  [[nodiscard]] std::size_t steps() const { return nodes_.size() - 1; }
  // The text of the value at each path, or an empty one. Of a repeated key, the last value counts.
  [[nodiscard]] std::vector<std::string_view> find(std::string_view json) const;

 private:
  struct Node {
    std::size_t parent = 0;
    std::map<std::string, std::size_t, std::less<>> children;
  };

  std::size_t visit(std::string_view json, std::size_t start, std::size_t node,
                    std::vector<std::string_view>& values) const;

  std::vector<Node> nodes_{1};  // the root is first, and a parent comes before its children
};

}  // namespace webhooks
