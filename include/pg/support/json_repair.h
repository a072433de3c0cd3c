#pragma once

// Some valid JSON is not valid jsonb. This makes such a payload fit to be tested against a filter.

#include <string>
#include <string_view>

namespace webhooks::pg {

// Returns JSON that jsonb can hold, and that contains the same filters as `json`, up to `depth` levels of
// nesting. Deeper parts, and each key or value that jsonb refuses, become a string that is in no filter.
std::string repair_for_jsonb(std::string_view json, int depth);

}  // namespace webhooks::pg
