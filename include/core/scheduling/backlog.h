#pragma once

#include <array>
#include <functional>
#include <list>
#include <unordered_map>
#include <unordered_set>

#include "core/scheduling/delivery.h"

namespace webhooks {

struct Subscription;

// A place in a lane. The lane of first attempts is sorted by event_at, and the others by due time and then
// event_at.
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

  // Visits a lane's rows starting at `from`, and moves `from` up to the last row seen. For the first lane it
  // visits the pending rows of every lane, so that the oldest row of each ordering key is seen first. It may
  // stop early to bound its work, and returns true when it has reached the end.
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

  // The earliest time at which reading the lane may find a row.
  [[nodiscard]] Micros next_due(Lane lane) const;
  [[nodiscard]] std::size_t ready(Lane lane) const {
    return rows_ ? rows_->ready[static_cast<std::size_t>(lane)].size() : 0;
  }
  // Whether every stored first attempt has been read, so that a new row would be the next.
  [[nodiscard]] bool at_end() const { return of(Lane::kFirst).next_due == kNever; }
  // How many rows are in memory: ready, in flight, or waiting to be recorded.
  [[nodiscard]] std::size_t in_memory() const { return rows_ ? rows_->in_memory.size() : 0; }

  void read(QueueReader& reader, const std::string& subscription, Lane lane, Micros now, const Admit& admit);
  // Takes in a row that has just been stored in the first lane, which spares reading it back.
  void offer(Delivery& delivery, const Admit& admit);
  Delivery take(Lane lane);

  // One of these three must follow take(). They mean that the row is no longer pending, that it now waits in
  // `lane`, and that it is unchanged.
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
    std::unordered_set<Micros> in_memory;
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
