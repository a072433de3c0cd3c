#include "pg/support/filter.h"

#include "pg/support/bad_data.h"
#include "pg/support/datum.h"
#include "pg/support/json_repair.h"

namespace webhooks::pg {

namespace {

// Containment compares each array element of the filter with each of the payload, and cannot be interrupted.
constexpr std::int64_t kMaxComparisons = 10'000'000;

// One repaired payload serves every filter of an ordinary depth.
constexpr int kUsualDepth = 32;

// 0 if jsonb cannot hold it.
Datum parse(const std::string& json) {
  return unless_bad_data([&] { return DirectFunctionCall1(jsonb_in, CStringGetDatum(json.c_str())); })
      .value_or(0);
}

int depth_of(Jsonb* root) {
  int depth = 0;
  int deepest = 0;
  JsonbIterator* iterator = call([&] { return JsonbIteratorInit(&root->root); });
  JsonbValue value;
  while (const auto token = call([&] { return JsonbIteratorNext(&iterator, &value, false); })) {
    if (token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT) deepest = std::max(deepest, ++depth);
    if (token == WJB_END_ARRAY || token == WJB_END_OBJECT) --depth;
  }
  return deepest;
}

// Gives `visit` a hash of each value's path, on which all elements of an array count as one step.
void for_each_path(Jsonb* root, uint64 root_path, const std::function<void(uint64)>& visit) {
  std::vector<uint64> parents;
  uint64 path = root_path;
  JsonbIterator* iterator = call([&] { return JsonbIteratorInit(&root->root); });
  JsonbValue value;
  while (const auto token = call([&] { return JsonbIteratorNext(&iterator, &value, false); })) {
    if (token == WJB_KEY) {  // NOLINT(bugprone-branch-clone): the branches differ
      path = hash_bytes_extended(reinterpret_cast<unsigned char*>(value.val.string.val), value.val.string.len,
                                 parents.back());
    } else if (token == WJB_END_ARRAY || token == WJB_END_OBJECT) {
      path = parents.back();
      parents.pop_back();
    } else {
      visit(path);
      if (token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT) parents.push_back(path);
      if (token == WJB_BEGIN_ARRAY) ++path;
    }
  }
}

// Bounds the comparisons that @> would make. It compares only values on the same path, and a jsonb value
// takes at least four bytes, which gives a quick first bound.
bool is_too_costly(Jsonb* filter, Jsonb* subject) {
  const std::int64_t values = VARSIZE(subject) / 4;
  if (values * (VARSIZE(filter) / 4) <= kMaxComparisons) return false;
  std::unordered_map<uint64, std::int64_t> wanted;
  for_each_path(filter, JB_ROOT_IS_ARRAY(filter) ? 0 : 1, [&](uint64 path) { ++wanted[path]; });
  if (std::ranges::all_of(wanted, [&](const auto& path) { return values * path.second <= kMaxComparisons; }))
    return false;
  std::int64_t comparisons = 0;
  for_each_path(subject, 1, [&](uint64 path) {
    if (const auto found = wanted.find(path); found != wanted.end()) comparisons += found->second;
  });
  return comparisons > kMaxComparisons;
}

}  // namespace

std::optional<bool> FilterInput::matches(std::string_view filter) {
  auto* root = reinterpret_cast<Jsonb*>(DatumGetPointer(to_value(filter).datum));
  if (!parsed_) parsed_ = parse(std::string(payload_.text()));
  Datum subject = *parsed_;
  if (subject == 0) {
    const int depth = std::max(depth_of(root), kUsualDepth);
    if (std::exchange(repaired_depth_, depth) != depth)
      repaired_ = parse(repair_for_jsonb(payload_.text(), depth));
    subject = repaired_;
  }
  if (subject == 0) return std::nullopt;
  if (is_too_costly(root, reinterpret_cast<Jsonb*>(DatumGetPointer(subject)))) return std::nullopt;
  return unless_bad_data([&] {
    const auto contains = [&](const Jsonb* object) {
      return DatumGetBool(DirectFunctionCall2(jsonb_contains, subject, PointerGetDatum(object)));
    };
    if (!JB_ROOT_IS_ARRAY(root)) return contains(root);
    for (uint32 i = 0; i < JB_ROOT_COUNT(root); ++i) {
      if (contains(JsonbValueToJsonb(getIthJsonbValueFromContainer(&root->root, i)))) return true;
    }
    return false;
  });
}

}  // namespace webhooks::pg
