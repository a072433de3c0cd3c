#include "pg/pipeline/dispatcher.h"

#include "core/ids.h"
#include "pg/shared/clock.h"
#include "pg/shared/durability.h"
#include "pg/store/findings.h"

namespace webhooks::pg {

Dispatcher::Dispatcher(Scheduler& scheduler, MasterKeys& keys, Results& results,
                       std::function<bool()> may_sign)
    : scheduler_(scheduler),
      keys_(keys),
      results_(results),
      may_sign_(std::move(may_sign)),
      senders_(
          [this](AttemptPtr attempt, bool sender_lost) { take_result(std::move(attempt), sender_lost); }) {}

void Dispatcher::dispatch() {
  now_ = current_time();
  stamp_ = stamp();
  wall_time_ = wall_clock();
  steady_time_ = steady_clock();
  senders_.receive();
  scheduler_.advance(now_);
  const auto may_send = [&] { return senders_.ready() && may_sign_(); };
  for (; !authorized_.empty() && may_send(); authorized_.pop_front())
    send_authorized(std::move(authorized_.front()));
  for (; !bookings_saved_.empty() && may_send(); bookings_saved_.pop_front())
    send(std::move(bookings_saved_.front()));
  for (const Dispatch* last = nullptr; may_send() && !results_.is_full();) {
    auto dispatch = last != nullptr ? scheduler_.follow(*last, now_) : std::nullopt;
    if (!dispatch) dispatch = scheduler_.next(now_);
    if (!dispatch) break;
    last = place(std::move(*dispatch));
  }
  senders_.flush();
  dispatched_at_ = steady_clock();
}

void Dispatcher::keep_sending() {
  constexpr Micros kLongestPause = 250;
  if (scheduler_.in_flight() > 0 && steady_clock() - dispatched_at_ >= kLongestPause) dispatch();
}

void Dispatcher::wait(Micros timeout) {
  senders_.wait(timeout);
  dispatch();
}

// This function, save_or_send() and send() return the dispatch if it is now with a sender, so that a train
// can follow it.
const Dispatch* Dispatcher::place(Dispatch dispatch) {
  auto attempt = std::make_unique<Attempt>();
  attempt->dispatch = std::move(dispatch);
  const Dispatch& picked = attempt->dispatch;
  if (picked.delivery.template_failure != Detail::kNone) {
    attempt->result.failure = Failure::kTemplate;
    attempt->result.detail = picked.delivery.template_failure;
    settle_unsent(std::move(attempt), {Outcome::kTemplateFailed, now_});
  } else if (!picked.delivery.envelope) {
    settle_unsent(std::move(attempt), {Outcome::kErased, now_});
  } else if (picked.put_off_until > now_) {
    settle_unsent(std::move(attempt), {Outcome::kPutOff, picked.put_off_until});
  } else if (attempt->subscription().target.sealed_oauth.empty() || authorize(attempt)) {
    return save_or_send(std::move(attempt));
  }
  return nullptr;
}

const Dispatch* Dispatcher::save_or_send(AttemptPtr attempt) {
  if (std::ranges::none_of(attempt->dispatch.bookings, &Booking::is_durable) ||
      keys_.signer_of(attempt->subscription(), now_) == nullptr) {
    return send(std::move(attempt));
  }
  bookings_unsaved_.push_back(std::move(attempt));
  return nullptr;
}

// Null if a fault on our side keeps the request from leaving. The delivery has then been put back.
Signer* Dispatcher::signer_if_ready(Attempt& attempt) {
  Signer* signer = keys_.signer_of(attempt.subscription(), now_);
  if (signer == nullptr) {
    hold(attempt, Fault::kMasterKey, kMinute);  // new keys end the hold early
    return nullptr;
  }
  if (!senders_.admits(attempt)) {
    hold(attempt, Fault::kSender, kSecond / 4);
    return nullptr;
  }
  return signer;
}

const Dispatch* Dispatcher::send(AttemptPtr attempt) {
  Signer* signer = signer_if_ready(*attempt);
  if (signer == nullptr) return nullptr;

  const Subscription& subscription = attempt->subscription();
  const Dispatch& dispatch = attempt->dispatch;
  const Target& target = subscription.target;
  Delivery& delivery = attempt->dispatch.delivery;
  const auto envelope = std::move(delivery.envelope);  // from here on the sender has the only copy
  const std::string id = attempt_id(delivery.event_at, subscription.key, stamp_);
  if (envelope->type() == "webhooks.challenge") attempt->challenged_url = target.url;
  const std::string_view body = envelope->body(target.envelope);
  const std::string& signed_id = delivery.message_id.empty() ? delivery.id : delivery.message_id;
  headers_.clear();
  attempt->key_ids =
      signer->sign(headers_, {signed_id, id, envelope->type(), envelope->version(), body}, wall_time_);
  if (attempt->token) headers_.append("Authorization: Bearer ").append(*attempt->token).push_back('\0');
  hand_over(std::move(attempt), target.url, headers_, body);
  return &dispatch;
}

void Dispatcher::hand_over(AttemptPtr attempt, std::string_view url, std::string_view headers,
                           std::string_view body) {
  const Subscription& subscription = attempt->subscription();
  const Target& target = subscription.target;
  attempt->sent = true;
  attempt->profile = target.profile;
  attempt->revision = subscription.revision;
  attempt->started_at = stamp_;
  attempt->sent_at = steady_time_;
  attempt->timeout = subscription.timeout;
  const auto& train = attempt->dispatch.train;
  const Request request{0,
                        static_cast<std::uint32_t>(subscription.timeout / kMillisecond),
                        url,
                        target.profile,
                        target.allowed_networks,
                        headers,
                        body,
                        train ? train->id : 0,
                        attempt->fetches_token,
                        now_ - attempt->delivery().published_at < kSecond / 4};
  senders_.send(std::move(attempt), request);
}

void Dispatcher::take_result(AttemptPtr attempt, bool sender_lost) {
  if (attempt->fetches_token && !take_token(attempt)) return;
  Dispatch& dispatch = attempt->dispatch;
  if (attempt->result.failure == Failure::kUnsent) return scheduler_.put_back(dispatch, now_);
  if (attempt->result.failure == Failure::kLocal) {
    return sender_lost ? scheduler_.put_back(dispatch, now_) : hold(*attempt, Fault::kSender, kSecond);
  }
  Subscription& subscription = attempt->subscription();
  const EndedAttempt ended{dispatch.delivery, attempt->result, dispatch.probe,
                           attempt->revision != subscription.revision, !attempt->challenged_url.empty()};
  const auto second_try = attempt->token ? judge_token(*attempt) : std::nullopt;
  attempt->decision =
      second_try ? *second_try : decide(ended, subscription.rules, subscription.health, now_, random_);
  // The scheduler goes by how long the slot was held, so a slow token server counts as a slow receiver does.
  attempt->result.duration_us += attempt->token_wait_us;
  scheduler_.take_result(dispatch, attempt->result, now_);
  attempt->result.duration_us -= attempt->token_wait_us;
  report(std::move(attempt));
}

void Dispatcher::settle_unsent(AttemptPtr attempt, Decision decision) {
  attempt->decision = decision;
  attempt->started_at = stamp_;
  attempt->dispatch.delivery.envelope.reset();
  scheduler_.free_slots(attempt->dispatch, now_);
  report(std::move(attempt));
}

void Dispatcher::report(AttemptPtr attempt) {
  const Subscription& subscription = attempt->subscription();
  if (attempt->decision.change != HealthChange::kNone)
    results_.changed_health.push_back(attempt->dispatch.subscription);
  results_.awaited |= subscription.limits.ordered && subscription.backlog.ready(Lane::kFirst) == 0;
  results_.attempts.push_back(std::move(attempt));
  ++results_.unrecorded;
}

// Puts the delivery back and stops its subscription for a while. A fault on our side uses no attempt.
void Dispatcher::hold(Attempt& attempt, Fault fault, Micros delay) {
  Health& health = attempt.subscription().health;
  health.fault_until = now_ + delay;
  health.fault = fault;
  results_.changed_health.push_back(attempt.dispatch.subscription);
  scheduler_.put_back(attempt.dispatch, now_);
}

void Dispatcher::save_bookings(Transaction& transaction) {
  const Micros now = current_time();
  std::map<std::string_view, StoredBooking> by_limiter;
  for (const AttemptPtr& attempt : bookings_unsaved_) {
    for (const Booking& booking : attempt->dispatch.bookings) {
      if (!booking.is_durable()) continue;
      const StoredBooking none{booking.limiter, now, 0, booking.rate.period};
      ++by_limiter.try_emplace(booking.limiter, none).first->second.requests;
    }
  }
  for (const auto& [limiter, booking] : by_limiter) save_booking(booking);
  transaction.commit();
  flush_wal();
  std::ranges::move(std::exchange(bookings_unsaved_, {}), std::back_inserter(bookings_saved_));
}

void Dispatcher::restore_bookings() {
  for (StoredBooking& stored : live_bookings()) {
    scheduler_.restore({std::move(stored.limiter), {1, stored.period}}, stored.at, stored.requests);
  }
}

void Dispatcher::recall() {
  senders_.recall();
  for (auto* picked : {&authorized_, &bookings_unsaved_, &bookings_saved_}) {
    for (const AttemptPtr& attempt : std::exchange(*picked, {})) scheduler_.put_back(attempt->dispatch, now_);
  }
}

}  // namespace webhooks::pg
