#include "pg/pipeline/dispatcher.h"

#include "core/ids.h"
#include "pg/shared/durability.h"

namespace webhooks::pg {

Dispatcher::Dispatcher(Scheduler& scheduler, MasterKeys& keys, Recorder& recorder)
    : scheduler_(scheduler),
      keys_(keys),
      recorder_(recorder),
      senders_([this](AttemptPtr attempt, bool sender_lost) { answered(std::move(attempt), sender_lost); }) {}

void Dispatcher::pump(const std::function<bool()>& may_sign) {
  now_ = GetCurrentTimestamp();
  senders_.receive(now_);
  scheduler_.advance(now_);
  const auto may_send = [&] { return senders_.ready() && may_sign(); };
  for (; !booked_.empty() && may_send(); booked_.pop_front()) send(std::move(booked_.front()));
  for (const Dispatch* last = nullptr; may_send() && !recorder_.is_full();) {
    auto dispatch = last != nullptr ? scheduler_.follow(*last, now_) : std::nullopt;
    if (!dispatch) dispatch = scheduler_.next(now_);
    if (!dispatch) break;
    last = place(std::move(*dispatch));
  }
  senders_.flush();
}

// Each returns the dispatch if it is now with a sender.
const Dispatch* Dispatcher::place(Dispatch dispatch) {
  auto attempt = std::make_unique<Attempt>();
  attempt->dispatch = std::move(dispatch);
  const Dispatch& picked = attempt->dispatch;
  if (!picked.delivery.envelope) {
    settle_unsent(std::move(attempt), {Fate::kErased, now_});
  } else if (picked.put_off_until > now_) {
    settle_unsent(std::move(attempt), {Fate::kPutOff, picked.put_off_until});
  } else if (std::ranges::any_of(picked.bookings, &Booking::is_durable) &&
             keys_.signer_of(attempt->subscription(), now_) != nullptr) {
    unbooked_.push_back(std::move(attempt));
  } else {
    return send(std::move(attempt));
  }
  return nullptr;
}

const Dispatch* Dispatcher::send(AttemptPtr attempt) {
  Subscription& subscription = attempt->subscription();
  Signer* signer = keys_.signer_of(subscription, now_);
  if (signer == nullptr) {
    hold(*attempt, Fault::kMasterKey, kMinute);  // new keys end the hold early
    return nullptr;
  }
  if (!senders_.admits(*attempt, now_)) {
    hold(*attempt, Fault::kSender, kSecond / 4);
    return nullptr;
  }

  const Dispatch& dispatch = attempt->dispatch;
  const Target& target = subscription.target;
  Delivery& delivery = attempt->dispatch.delivery;
  const auto envelope = std::move(delivery.envelope);  // from here on the sender has the only copy
  attempt->id = new_id("att_", now_);
  attempt->profile = target.profile;
  attempt->revision = subscription.revision;
  if (envelope->type() == "webhooks.challenge") attempt->challenged_url = target.url;
  attempt->started_at = now_;
  attempt->timeout = subscription.timeout;
  const std::string_view body = envelope->body(target.envelope);
  headers_.clear();
  attempt->key_ids =
      signer->sign(headers_, {delivery.id, attempt->id, envelope->type(), envelope->version(), body}, now_);
  senders_.send(std::move(attempt), {0, static_cast<std::uint32_t>(subscription.timeout / kMillisecond),
                                     target.url, target.profile, target.allowed_networks, headers_, body,
                                     dispatch.train ? dispatch.train->id : 0});
  return &dispatch;
}

void Dispatcher::answered(AttemptPtr attempt, bool sender_lost) {
  Dispatch& dispatch = attempt->dispatch;
  if (attempt->result.failure == Failure::kUnsent) return scheduler_.put_back(dispatch, now_);
  if (attempt->result.failure == Failure::kLocal) {
    return sender_lost ? scheduler_.put_back(dispatch, now_) : hold(*attempt, Fault::kSender, kSecond);
  }
  Subscription& subscription = attempt->subscription();
  const Answer answer{dispatch.delivery, attempt->result, dispatch.probe,
                      attempt->revision != subscription.revision};
  attempt->judgement = judge(answer, subscription.rules, subscription.health, now_, random_);
  scheduler_.answered(dispatch, attempt->result, now_);
  recorder_.add(std::move(attempt), now_);
}

void Dispatcher::settle_unsent(AttemptPtr attempt, Judgement judgement) {
  attempt->judgement = judgement;
  attempt->started_at = now_;
  attempt->dispatch.delivery.envelope.reset();
  scheduler_.free_slots(attempt->dispatch, now_);
  recorder_.add(std::move(attempt), now_);
}

// A fault on our side uses no attempt.
void Dispatcher::hold(Attempt& attempt, Fault fault, Micros delay) {
  Health& health = attempt.subscription().health;
  health.fault_until = now_ + delay;
  health.fault = fault;
  recorder_.note_health(attempt.dispatch.subscription, now_);
  scheduler_.put_back(attempt.dispatch, now_);
}

void Dispatcher::book(Transaction& transaction) {
  std::map<std::string_view, std::pair<Micros, int>> limiters;  // period, requests
  for (const AttemptPtr& attempt : unbooked_) {
    for (const Booking& booking : attempt->dispatch.bookings) {
      if (booking.is_durable())
        ++limiters.try_emplace(booking.limiter, booking.rate.period, 0).first->second.second;
    }
  }
  static Query insert("INSERT INTO webhooks._rate_booking VALUES ($1, $2, $3, $4)");
  const Micros now = GetCurrentTimestamp();
  for (const auto& [limiter, use] : limiters) {
    insert.run(limiter, Timestamp{now}, use.second, Timestamp{now + use.first});
  }
  transaction.commit();
  flush_wal();
  std::ranges::move(std::exchange(unbooked_, {}), std::back_inserter(booked_));
}

void Dispatcher::restore_bookings() {
  static Query live("SELECT * FROM webhooks._rate_booking WHERE expires_at > now() - interval '3 seconds'");
  live.each([&](Row& row) {
    auto limiter = row.next<std::string>();
    const auto at = row.next<Micros>();
    const int requests = row.next<int>();
    scheduler_.rates().book({std::move(limiter), {1, row.next<Micros>() - at}}, at, requests);
  });
}

void Dispatcher::recall() {
  senders_.recall();
  for (auto* picked : {&unbooked_, &booked_}) {
    for (const AttemptPtr& attempt : std::exchange(*picked, {})) scheduler_.put_back(attempt->dispatch, now_);
  }
}

}  // namespace webhooks::pg
