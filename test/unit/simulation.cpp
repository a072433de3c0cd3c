#include "simulation.h"

#include <gtest/gtest.h>

namespace webhooks {

namespace {

int failures_so_far() {
  return testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count();
}

}  // namespace

Endpoint& Simulation::add(const std::string& tenant, const std::string& host,
                          const SubscriptionLimits& limits) {
  Endpoint& endpoint = endpoints.emplace_back();
  endpoint.id = std::to_string(endpoints.size() - 1);
  endpoint.tenant = tenant;
  endpoint.host = host;
  endpoint.limits = limits;
  if (limits.max_concurrency == 0) endpoint.limits.max_concurrency = 32;
  tenants_.try_emplace(tenant, TenantLimits{1, 256, {}});
  endpoint.subscription = std::make_shared<Subscription>();
  endpoint.subscription->id = endpoint.id;
  changed(endpoint);
  return endpoint;
}

void Simulation::set(const Limits& limits) {
  recall();
  limits_ = limits;
  if (limits.max_bytes == 0) limits_.max_bytes = 64 << 20;
  scheduler_->configure(limits_);
}

void Simulation::set(const std::string& tenant, const TenantLimits& limits) {
  recall();
  if (tenants_[tenant].rate != limits.rate) meters_.erase("tenant " + tenant);
  scheduler_->configure(tenant, tenants_[tenant] = limits, now);
}

void Simulation::changed(Endpoint& endpoint) {
  if (endpoint.subscription->gone) return;
  const SubscriptionLimits& old = endpoint.subscription->limits;
  if (endpoint.subscription->tenant_host &&
      (old.rate != endpoint.limits.rate || old.rate_per_type != endpoint.limits.rate_per_type)) {
    std::erase_if(meters_, [&](const auto& meter) { return meter.first.starts_with(endpoint.id + " "); });
  }
  endpoint.subscription->timeout = endpoint.timeout;
  set(endpoint.tenant, tenants_[endpoint.tenant]);
  scheduler_->configure(endpoint.subscription, endpoint.tenant, endpoint.host, endpoint.limits, now);
}

void Simulation::retry_now(Endpoint& endpoint) {
  for (auto [at, row] : FakeQueue::Rows(queue.rows(endpoint.id))) {
    if (row.lane != Lane::kRetry || row.due <= now) continue;
    row.due = now;
    queue.put(endpoint.id, row);
  }
  endpoint.subscription->health = {};
  changed(endpoint);
}

void Simulation::replay(Endpoint& endpoint) {
  if (endpoint.subscription->gone) return;
  for (Delivery row : std::exchange(endpoint.dead, {})) {
    row.lane = Lane::kReplay;
    row.due = row.replayed_at = std::max(now, row.replayed_at + 1);
    row.spent = 0;
    row.limited = false;
    row.order_key.reset();
    queue.put(endpoint.id, row);
  }
  changed(endpoint);
}

void Simulation::expire(Endpoint& endpoint) {
  for (const auto& [at, row] : FakeQueue::Rows(queue.rows(endpoint.id))) {
    endpoint.dead.push_back(row);
    queue.erase(endpoint.id, at);
  }
  changed(endpoint);
}

void Simulation::discard(Endpoint& endpoint) {
  expire(endpoint);
  endpoint.discarded += static_cast<int>(std::exchange(endpoint.dead, {}).size());
}

void Simulation::unsubscribe(Endpoint& endpoint) {
  if (endpoint.subscription->gone) return;
  discard(endpoint);
  recall();
  scheduler_->remove(endpoint.subscription, now);
}

void Simulation::restart() {
  ++life_;
  in_flight_.clear();
  trains_.clear();
  scheduler_ = std::make_unique<Scheduler>(now);
  set(limits_);
  for (const auto& [booking, at] : bookings_) scheduler_->restore(booking, at, 1);
  for (Endpoint& endpoint : endpoints) {
    const SubscriptionPtr old = std::exchange(endpoint.subscription, std::make_shared<Subscription>());
    endpoint.subscription->id = endpoint.id;
    endpoint.subscription->gone = old->gone;
    endpoint.subscription->has_answered = endpoint.latest && endpoint.latest->status != 0;
    endpoint.subscription->answered_in = endpoint.latest ? endpoint.latest->duration_us : 0;
    endpoint.subscription->health = old->health;
    endpoint.subscription->health.probe_gap = 0;
    endpoint.subscription->health.failed_in_a_row.clear();
    changed(endpoint);
  }
}

Micros Simulation::post(Endpoint& endpoint, int count, const Posting& posting) {
  Delivery row;
  row.id = endpoint.id;
  row.lane = posting.lane;
  row.due = now;
  row.order_key = posting.key;
  row.envelope = std::make_shared<Envelope>("evt", posting.type, "1", now, "{}");
  row.bytes = posting.bytes;
  for (; count > 0 && !endpoint.subscription->gone; --count) {
    row.event_at = last_event_at_ = std::max(last_event_at_ + 1, now);
    queue.put(endpoint.id, row);
    ++endpoint.posted;
    if (row.lane != Lane::kFirst) continue;
    Delivery offered = row;
    if (row.bytes > 32 << 10) offered.envelope.reset();
    const std::int64_t before = scheduler_->bytes();
    scheduler_->offer(endpoint.subscription, offered, now);
    check_bytes(before);
  }
  if (row.lane != Lane::kFirst) changed(endpoint);
  return row.event_at;
}

void Simulation::every(Micros gap, Micros duration, const std::function<void()>& act) {
  if (duration < gap) return;
  agenda_.emplace(now + gap, [=, this] {
    act();
    every(gap, duration - gap, act);
  });
}

// Unless the worker restarts first.
void Simulation::later(Micros delay, const std::function<void()>& act) {
  agenda_.emplace(now + delay, [this, act, life = life_] {
    if (life == life_) act();
  });
}

void Simulation::run(Micros duration) {
  const Micros end = now + duration;
  const int failures = failures_so_far();
  while (failures_so_far() == failures) {
    while (!agenda_.empty() && agenda_.begin()->first <= now) agenda_.extract(agenda_.begin()).mapped()();
    settle();
    if (now == end) return;
    ++wakeups;
    const Micros before = now;
    now = std::min({end, scheduler_->next_wakeup(), agenda_.empty() ? kNever : agenda_.begin()->first});
    ASSERT_GT(now, before) << "the scheduler will not sleep";
    if (now / kMinute != before / kMinute) scheduler_->forget_idle(now);
  }
}

void Simulation::settle() {
  for (int round = 0; round < 100000; ++round) {
    scheduler_->advance(now);
    for (Flight last;;) {
      auto dispatch = last ? scheduler_->follow(*last, now) : std::nullopt;
      if (!dispatch) dispatch = scheduler_->next(now);
      if (!dispatch) break;
      place(last = std::make_shared<Dispatch>(std::move(*dispatch)));
    }
    scheduler_->take_changed_holds();
    if (!scheduler_->wants_rows() && scheduler_->next_wakeup() > now) return;
    const std::int64_t before = scheduler_->bytes();
    scheduler_->read(queue, now);
    check_bytes(before);
  }
  FAIL() << "the scheduler reads without end";
}

void Simulation::place(const Flight& flight) {
  if (flight->put_off_until > now) {
    scheduler_->free_slots(*flight, now);
    return record(endpoint_of(*flight), flight, {Outcome::kPutOff, flight->put_off_until});
  }
  if (flight->train) {
    const auto [train, first] = trains_.try_emplace(flight->train->id);
    if (!first) return train->second.push_back(flight);
  }
  send(endpoint_of(*flight), flight);
}

// The sender gives the rest of a train back unless the request before them has succeeded.
void Simulation::go_on(std::uint64_t train, bool success) {
  auto& waiting = trains_[train];
  if (success && !waiting.empty()) {
    ++followers;
    send(endpoint_of(*waiting.front()), waiting.front());
    return waiting.pop_front();
  }
  for (const Flight& flight : waiting) scheduler_->put_back(*flight, now);
  trains_.erase(train);
}

// They come back only after the change has been applied.
void Simulation::recall() {
  for (auto& [id, waiting] : trains_) {
    for (const Flight& flight : std::exchange(waiting, {})) {
      later(50, [this, flight] { scheduler_->put_back(*flight, now); });
    }
  }
}

// Only a payload that would fill the memory by itself may go over the limit.
void Simulation::check_bytes(std::int64_t before) {
  if (scheduler_->bytes() <= before) return;
  EXPECT_LE(scheduler_->bytes(), limits_.max_bytes);
}

void Simulation::count(const Endpoint& endpoint, const std::string& host, int step) {
  const std::pair<std::string, int> scopes[] = {
      {"database", limits_.max_concurrency},
      {"tenant " + endpoint.tenant, tenants_[endpoint.tenant].max_concurrency},
      {"host " + host, limits_.max_host_concurrency},
      {endpoint.id, endpoint.limits.max_concurrency}};
  for (const auto& [name, limit] : scopes) {
    const int in_flight = in_flight_[name] += step;
    EXPECT_TRUE(step < 0 || in_flight <= limit) << name << " has " << in_flight << " in flight";
  }
}

// Requests overtake each other, so this looks at every period that holds the new one.
void Simulation::arrive(const std::string& limiter, const Rate& rate, Micros at) {
  if (rate.limit == 0) return;
  auto& arrivals = meters_[limiter];
  arrivals.erase(arrivals.begin(), arrivals.upper_bound(now - rate.period));
  arrivals.insert(at);
  for (auto last = arrivals.lower_bound(at); last != arrivals.end(); ++last) {
    EXPECT_LE(std::distance(arrivals.upper_bound(*last - rate.period), std::next(last)), rate.limit)
        << limiter;
  }
}

void Simulation::send(Endpoint& endpoint, const Flight& flight) {
  const Delivery& delivery = flight->delivery;
  const SubscriptionLimits& limits = endpoint.limits;
  const bool test = delivery.lane == Lane::kTest;
  const auto stored = queue.rows(endpoint.id).find(delivery.event_at);
  ASSERT_NE(stored, queue.rows(endpoint.id).end()) << "it is not owed";
  EXPECT_LE(stored->second.due, now);
  EXPECT_TRUE(test || (limits.active && (flight->train || endpoint.subscription->health.held_until <= now)));
  if (limits.ordered && delivery.order_key) {
    EXPECT_EQ(queue.first_of_key(endpoint.id, *delivery.order_key, kLongAgo)->event_at, delivery.event_at)
        << "it overtakes another of its key";
  }
  count(endpoint, endpoint.host, 1);
  endpoint.requests.push_back({now, delivery.event_at, delivery.lane, flight->probe});
  for (const Booking& booking : flight->bookings) {
    if (booking.is_durable()) bookings_.emplace_back(booking, now);
  }
  while (!bookings_.empty() && bookings_.front().second < now - kHour) bookings_.pop_front();

  const Reply reply = endpoint.answer(delivery);
  const Micros takes = std::min(reply.takes, endpoint.timeout);
  const Micros arrival = now + pick(0, std::min(takes, 25 * kMillisecond));
  const std::string scope = limits.rate_per_type ? delivery.envelope->type() : "";
  arrive("tenant " + endpoint.tenant, tenants_[endpoint.tenant].rate, arrival);
  if (!test) arrive(endpoint.id + " " + scope, limits.rate, arrival);

  later(takes, [this, &endpoint, flight, reply, takes, host = endpoint.host] {
    count(endpoint, host, -1);
    const bool lost = pick(0, 999) < lost_per_thousand;
    const bool answered = takes < endpoint.timeout;
    if (flight->train) go_on(flight->train->id, !lost && answered && reply.status == 200);
    if (lost) return scheduler_->put_back(*flight, now);
    Result result;
    result.failure = answered ? Failure::kNone : Failure::kTimeout;
    result.status = answered ? reply.status : 0;
    result.retry_after_s = reply.retry_after_s;
    result.duration_us = takes;
    if (reply.failure != Failure::kNone && answered) {
      result.failure = reply.failure;
      result.status = 0;
    }
    endpoint.latest = result;
    const EndedAttempt ended{flight->delivery, result, flight->probe, host != endpoint.host};
    const Decision decision = decide(ended, endpoint.rules, endpoint.subscription->health, now, random);
    scheduler_->take_result(*flight, result, now);
    record(endpoint, flight, decision);
  });
}

void Simulation::record(Endpoint& endpoint, const Flight& flight, Decision decision) {
  later(kMillisecond, [this, &endpoint, flight, decision] {
    const Delivery& delivery = flight->delivery;
    const Outcome outcome = decision.outcome;
    const auto stored = queue.rows(endpoint.id).find(delivery.event_at);
    if (stored == queue.rows(endpoint.id).end() || stored->second.replayed_at != delivery.replayed_at) {
      return scheduler_->recorded(*flight, std::nullopt, now);
    }
    if (outcome == Outcome::kSucceeded) ++endpoint.delivered;
    if (is_dead(outcome)) endpoint.dead.push_back(stored->second);
    if (is_final(outcome)) {
      queue.erase(endpoint.id, delivery.event_at);
    } else {
      queue.put(endpoint.id, apply_decision(stored->second, decision));
    }
    scheduler_->recorded(*flight, decision, now);
  });
}

}  // namespace webhooks
