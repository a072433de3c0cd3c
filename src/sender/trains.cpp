#include "sender/trains.h"

#include <utility>

namespace webhooks::sender {
namespace {

constexpr Micros kPatience = 50 * kMillisecond;

}  // namespace

Trains::Trains(event_base* loop, std::function<void(const Request&)> start,
               std::function<void(const Result&)> report)
    : start_(std::move(start)), report_(std::move(report)), timer_(loop, [this] { expire(); }) {}

bool Trains::admit(const Request& request) {
  if (request.train == 0) return true;
  const auto [train, first] = trains_.try_emplace(request.train);
  if (first) {
    train->second.formed_at = monotonic_now();
    running_.emplace(request.id, request.train);
    if (!std::exchange(timing_, true)) timer_.fire_in(kPatience);
    return true;
  }
  Waiting& kept = train->second.waiting.emplace_back(Waiting{request, {}});
  Request& copy = kept.request;
  const auto views = {&copy.url, &copy.profile, &copy.allowed_networks, &copy.headers, &copy.body};
  std::size_t size = 0;
  for (const std::string_view* view : views) size += view->size();
  kept.text.reserve(size);
  for (std::string_view* view : views) {
    const char* start = kept.text.data() + kept.text.size();
    kept.text.insert(kept.text.end(), view->begin(), view->end());
    *view = {start, view->size()};
  }
  return false;
}

void Trains::finished(const Result& result) {
  const auto entry = running_.extract(result.id);
  if (!entry) return;
  if (result.status / 100 != 2) give_back(trains_.at(entry.mapped()));
  freed_.push_back(entry.mapped());
}

void Trains::advance() {
  while (!freed_.empty()) {
    const auto train = trains_.find(freed_.back());
    freed_.pop_back();
    if (train->second.waiting.empty()) {
      trains_.erase(train);
      continue;
    }
    const Waiting next = std::move(train->second.waiting.front());
    train->second.waiting.pop_front();
    running_.emplace(next.request.id, train->first);
    start_(next.request);
  }
}

void Trains::give_back(Followers& train) {
  for (const Waiting& waiting : train.waiting) {
    Result result;
    result.id = waiting.request.id;
    result.failure = Failure::kUnsent;
    report_(result);
  }
  train.waiting.clear();
}

void Trains::recall() {
  for (auto& [id, train] : trains_) give_back(train);
}

void Trains::expire() {
  const Micros now = monotonic_now();
  for (auto& [id, train] : trains_) {
    if (now - train.formed_at >= kPatience) give_back(train);
  }
  timing_ = !trains_.empty();
  if (timing_) timer_.fire_in(kPatience / 2);
}

}  // namespace webhooks::sender
