// How the dispatcher gets OAuth2 tokens. The delivery that finds a token wanted makes the token request in
// its own slot, and then goes on to the receiver. So a token request is scheduled, bounded and recorded like
// any other, and a subscription without deliveries makes none. The subscription's other deliveries meanwhile
// use the old token, or else wait in the queue, where they hold no slot.

#include "pg/pipeline/dispatcher.h"

namespace webhooks::pg {

namespace {

constexpr int kUnauthorized = 401;

}  // namespace

// Gives the attempt a token and returns true. If there is none, it takes ownership of the attempt, to fetch a
// token or to put the delivery back.
bool Dispatcher::authorize(AttemptPtr& attempt) {
  Subscription& subscription = attempt->subscription();
  if (!subscription.tokens) subscription.tokens = std::make_unique<TokenCache>();
  if (subscription.tokens->begin_fetch(now_)) {
    request_token(std::move(attempt));
    return false;
  }
  attempt->token = subscription.tokens->token(now_);
  if (attempt->token) return true;
  await_token(attempt->dispatch.subscription);
  give_back(attempt->dispatch);
  return false;
}

void Dispatcher::request_token(AttemptPtr attempt) {
  const SubscriptionPtr subscription = attempt->dispatch.subscription;
  if (signer_if_ready(*attempt) == nullptr) return subscription->tokens->cancel_fetch();
  const OAuthClient client = keys_.oauth_client_of(*subscription);
  attempt->fetches_token = true;
  await_token(subscription);
  hand_over(std::move(attempt), client.token_url, client.headers(), client.body());
}

// Holds the subscription for as long as its deliveries could get no token, or ends that hold.
void Dispatcher::await_token(const SubscriptionPtr& subscription) {
  const Micros until = subscription->tokens->opens_at(now_);
  if (std::exchange(subscription->health.awaits_token_until, until) != until)
    scheduler_.review(subscription, now_);
}

// The delivery was never sent, so it leaves its place under the rate limits to another.
void Dispatcher::give_back(Dispatch& dispatch) {
  scheduler_.cancel_bookings(dispatch);
  scheduler_.put_back(dispatch, now_);
}

// Handles the result of a token request. True means that the attempt has failed with this result. Otherwise
// this has taken ownership of the attempt, to send it or to put the delivery back.
bool Dispatcher::take_token(AttemptPtr& attempt) {
  Subscription& subscription = attempt->subscription();
  TokenCache& tokens = *subscription.tokens;
  Result& result = attempt->result;
  attempt->fetches_token = false;
  if (result.failure == Failure::kNone && result.token.empty()) result.failure = Failure::kSenderCrash;
  const bool outdated = attempt->revision != subscription.revision;
  const bool ours = result.failure == Failure::kUnsent || result.failure == Failure::kLocal;

  if (outdated || ours) {
    tokens.cancel_fetch();
  } else if (result.failure == Failure::kNone) {
    attempt->token = tokens.fetched(std::move(result.token), result.token_lifetime_s * kSecond, now_);
  } else {
    tokens.fetch_failed(now_);
    attempt->token = tokens.token(now_);  // an early renewal may fail without harm
  }
  await_token(attempt->dispatch.subscription);

  if (outdated) {
    give_back(attempt->dispatch);
  } else if (attempt->token) {
    attempt->token_wait_us = std::exchange(result, {}).duration_us;
    authorized_.push_back(std::move(attempt));
  } else {
    result.status = 0;
    attempt->dispatch.delivery.envelope.reset();
    return true;
  }
  return false;
}

// Much may have happened during the token request, so the scheduler is asked again.
void Dispatcher::send_authorized(AttemptPtr attempt) {
  Dispatch& dispatch = attempt->dispatch;
  if (!scheduler_.confirm(dispatch, now_)) return scheduler_.put_back(dispatch, now_);
  if (dispatch.train)
    dispatch.train->sender.reset();  // it was the last of its train, whose sender may be gone
  save_or_send(std::move(attempt));
}

// Tells the token cache of the receiver's answer. A delivery's first 401 uses no attempt, since a new token
// may help, and its decision is returned here.
std::optional<Decision> Dispatcher::judge_token(Attempt& attempt) {
  Subscription& subscription = attempt.subscription();
  TokenCache& tokens = *subscription.tokens;
  Result& result = attempt.result;
  mask_token(result.response, *attempt.token);
  mask_token(result.location, *attempt.token);
  if (result.status != kUnauthorized) {
    tokens.accepted(attempt.token);
    if (subscription.health.awaits_token_until > now_) await_token(attempt.dispatch.subscription);
    return std::nullopt;
  }

  const bool counts = attempt.delivery().token_refused;
  // A probe whose 401 uses no attempt does not schedule the next probe. So it must not blame the receiver:
  // only the wait for a new token then keeps the probes apart.
  const bool blames_receiver = (counts || tokens.receiver_is_blamed()) && !attempt.dispatch.probe;
  const Micros replaced_at = tokens.refused(attempt.token, blames_receiver, now_);
  await_token(attempt.dispatch.subscription);
  if (counts) return std::nullopt;
  result.detail = Detail::kTokenReplaced;
  return Decision{Outcome::kTokenRefused, replaced_at};
}

}  // namespace webhooks::pg
