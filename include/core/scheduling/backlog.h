#pragma once

#include <array>
#include <functional>
#include <list>
#include <unordered_map>
#include <unordered_set>

#include "core/scheduling/delivery.h"

namespace webhooks {

struct Subscription;

// A place in a lane. Lanes are sorted by due time and then event_at; the first lane by event_at alone.
struct Position {
  Micros due = kLongAgo;
  Micros event_at = kLongAgo;
  auto operator<=>(const Position&) const = default;
};

// The stored queue, as the scheduler reads it.
class QueueReader {
 public:
  using Visit = std::function<bool(Delivery&)>;  // returning false ends the scan, which resumes at that row

  virtual ~QueueReader() = default;

  // Visits a lane from `from`, and moves that up to the last row seen. For the first lane it visits the
  // pending rows of every lane. May stop early to bound its work; true when it reached the end.
  virtual bool scan(const std::string& subscription, Lane lane, Position& from, const Visit& visit) = 0;
  virtual std::optional<Delivery> first_of_key(const std::string& subscription, std::int64_t key,
                                               Micros from) = 0;
  // Fills in the event, unless `fits` refuses the size that it would count for in memory.
  virtual bool load(const Subscription& subscription, Delivery& delivery,
                    const std::function<bool(std::int64_t)>& fits) = 0;
};

// What is known of one subscription's stored rows: where to resume reading, which rows are in memory, and
// which is the oldest (the head) of each ordering key. Forgetting any of it costs only a rescan.
class Backlog {
 public:
  // Takes a row into memory; false when there is no room.
  using Admit = std::function<bool(Delivery&)>;

  // When reading the lane may find something.
  [[nodiscard]] Micros next_due(Lane lane) const;
  [[nodiscard]] std::size_t ready(Lane lane) const {
    return rows_ ? rows_->ready[static_cast<std::size_t>(lane)].size() : 0;
  }
  // Whether a new row would be the next to read.
  [[nodiscard]] bool at_end() const { return of(Lane::kFirst).next_due == kNever; }
  // How many rows are in memory: ready, in flight, or waiting to be recorded.
  [[nodiscard]] std::size_t held() const { return rows_ ? rows_->held.size() : 0; }

  void read(QueueReader& reader, const std::string& subscription, Lane lane, Micros now, const Admit& admit);
  // Takes in a row that has just been stored in the first lane, which spares reading it back.
  void offer(Delivery& delivery, const Admit& admit);
  Delivery take(Lane lane);

  // One of these must follow take(). The row is no longer pending, or now waits in `lane`, or is unchanged.
  void finished(const Delivery& delivery);
  void moved(const Delivery& delivery, Lane lane, Micros due);
  void put_back(const Delivery& delivery);

  // Call this when a user has changed the rows or the ordering, after putting back every ready row.
  void rescan(bool ordered);

 private:
  struct LaneState {
    Position from;
    Micros next_due = kLongAgo;
  };
  // An ordering key whose head has left memory, so its next row must be looked up, starting at `from`.
  struct FreedKey {
    std::int64_t key;
    Micros from;
  };

  // Made when the first row is seen, since most subscriptions are idle.
  struct Rows {
    std::array<std::list<Delivery>, kLanes.size()> ready;
    std::unordered_set<Micros> held;
    std::unordered_map<std::int64_t, Micros> heads;  // by ordering key; the scan skips a key's other rows
    std::list<FreedKey> freed;
  };

  Rows& rows();
  std::list<Delivery>& ready_in(Lane lane) { return rows().ready[static_cast<std::size_t>(lane)]; }
  [[nodiscard]] bool has_freed_keys() const { return rows_ && !rows_->freed.empty(); }
  LaneState& of(Lane lane) { return lanes_[static_cast<std::size_t>(lane)]; }
  [[nodiscard]] const LaneState& of(Lane lane) const { return lanes_[static_cast<std::size_t>(lane)]; }
  [[nodiscard]] bool heads_key(const Delivery& delivery) const;
  bool consider(Delivery& row, Lane lane, const Admit& admit);
  bool promote(QueueReader& reader, const std::string& subscription, const FreedKey& freed,
               const Admit& admit);
  void rewind(Lane lane, Micros due, Micros event_at);

  std::array<LaneState, kLanes.size()> lanes_;
  std::unique_ptr<Rows> rows_;
  bool ordered_ = false;
};

}  // namespace webhooks
