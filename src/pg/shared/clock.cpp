#include "pg/shared/clock.h"

#include <fstream>

#include "pg/shared/memory.h"

namespace webhooks::pg {

namespace {

// A stamp that is further ahead is taken for a mistake, which must not set the clock of every database.
constexpr Micros kLargestStepBack = kHour;

Micros at_slow_speed(Micros duration) { return duration * 7 / 8; }

// The least time that the clock may show is stored as an offset from this value. So that floor keeps rising,
// at seven eighths of the speed, without anybody writing it.
Micros slowed_steady_clock() { return at_slow_speed(steady_clock()); }

// Returns the new value.
Micros raise_to(std::atomic<Micros>& value, Micros least, Micros step) {
  Micros last = value.load(std::memory_order_relaxed);
  while (!value.compare_exchange_weak(last, std::max(least, last + step))) {
  }
  return std::max(least, last + step);
}

constexpr const char* kSavedClock = PGSTAT_STAT_PERMANENT_DIRECTORY "/webhooks.clock";

// The file is overwritten in place, so that this works on a full disk too.
void save_clock(int /*code*/, Datum /*argument*/) {
  std::ofstream(kSavedClock, std::ios::app).close();
  std::fstream(kSavedClock) << stamp() << ' ' << wall_clock() << '\n';
}

}  // namespace

void keep_clock_across_restarts() {
  // The time for which the server was down counts too, or a key's overlap would grow by it.
  if (Micros own = 0, wall = 0; std::ifstream(kSavedClock) >> own >> wall)
    resume_clock_from(own + at_slow_speed(std::max<Micros>(wall_clock() - wall, 0)));
  save_clock(0, 0);
  on_shmem_exit(save_clock, 0);
}

Micros current_time() {
  const Micros wall = wall_clock();
  const Micros slowed = slowed_steady_clock();
  const Micros floor = shared().clock_floor.load(std::memory_order_relaxed) + slowed;
  // Raising it on every call would make all publishers fight for one cache line.
  if (wall > floor + kMillisecond / 8) raise_to(shared().clock_floor, wall - slowed, 0);
  return std::max(wall, floor);
}

Micros own_time_of(Micros wall_time) {
  const Micros now = current_time();
  const Micros wall = wall_clock();
  return now <= wall ? std::min(wall_time, now) : now - at_slow_speed(std::max<Micros>(wall - wall_time, 0));
}

Micros statement_time() {
  // SQL expects one value throughout a statement, and the lead over the wall clock shrinks all the time.
  static Micros statement = kLongAgo;
  static Micros lead = 0;
  if (statement != GetCurrentStatementStartTimestamp()) {
    statement = GetCurrentStatementStartTimestamp();
    const Micros now = current_time();
    lead = std::max<Micros>(now - wall_clock(), 0);
  }
  return statement + lead;
}

Micros stamp() { return raise_to(shared().last_stamp, current_time(), 1); }

void resume_clock_from(Micros stored) {
  const Micros now = current_time();
  if (stored > now && stored <= now + kLargestStepBack) {
    raise_to(shared().clock_floor, stored + 1 - slowed_steady_clock(), 0);
  }
}

}  // namespace webhooks::pg
