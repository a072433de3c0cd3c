#include "pg/pipeline/source.h"

#include "core/encoding.h"
#include "core/excerpt.h"
#include "pg/shared/clock.h"
#include "pg/shared/durability.h"
#include "pg/store/collected_events.h"
#include "pg/support/settings.h"

namespace webhooks::pg {

namespace {

constexpr Micros kLongestRest = 2 * kSecond;
constexpr Micros kSlowRound = 50 * kMillisecond;
constexpr int kMostPatience = 32;
// A look that only guards against a miss, or that only feeds the views, takes at most this part of the time.
constexpr int kRareShare = 10;
// What is larger than this counts towards the load, and waits or is freed while that is over its limit.
constexpr std::int64_t kSmallLoad = 128 << 10;
constexpr std::int64_t kMostLoad = 4 << 20;

std::int64_t size_of(std::span<const Listing::Key> batch) {
  std::int64_t bytes = 0;
  for (const Listing::Key& key : batch) bytes += key.size;
  return bytes;
}

// libpq holds a row twice, and its buffer grows by doubling.
std::size_t memory_for_answer() {
  return 4 * (Listing::kBatchBytes + std::size_t(settings.max_payload_size));
}

// A source's words go into a view and the log: one line of valid UTF-8, without the password.
std::string fit_to_show(std::string text, const std::string& password) {
  constexpr std::size_t kLongest = 1000;
  // Each replacement moves the rest of a text that may be huge, so only those that will be shown are made.
  text = trimmed(text);
  text.resize(std::min(text.size(), kLongest * (password.size() + 1)));
  for (std::size_t at = 0; !password.empty() && (at = text.find(password, at)) < kLongest; ++at) {
    // Stars inside a familiar word would give a short password away.
    const bool in_word =
        (at > 0 && is_alphanumeric(text[at - 1])) || is_alphanumeric(text[at + password.size()]);
    if (in_word && password.size() < 8) continue;
    text.replace(at, password.size(), "***");
    at += 2;
  }
  text = excerpt(text, kLongest);
  std::erase(text, '\t');
  std::ranges::replace_if(text, is_control, ' ');
  return text;
}

// How far our clock is ahead of the source's, which showed `theirs` between `earliest` and `latest` of ours.
// It errs towards later times here, so that nothing scheduled leaves early.
Micros clock_lead(Micros theirs, Micros earliest, Micros latest) {
  return theirs >= earliest && theirs <= latest ? 0 : latest - theirs;
}

}  // namespace

Source::Source(StoredSource stored, MasterKeys& keys, InTransaction in_transaction, TotalLoad total_load)
    : stored_(std::move(stored)),
      keys_(keys),
      in_transaction_(std::move(in_transaction)),
      total_load_(std::move(total_load)) {}

void Source::tend() {
  try {
    advance();
  } catch (const RemoteError& error) {
    if (error.kind == RemoteError::Kind::kTimeout) patience_ = std::min(2 * patience_, kMostPatience);
    if (is_taken(error)) {
      fail("taken", "another installation collects from this source; webhooks.move_source() brings it here");
    } else if (lacks_script(error)) {
      fail("failing", std::string(error.what()) + "; run the script of webhooks.source_sql() there");
    } else if (lacks_rights(error)) {
      fail("failing", std::string(error.what()) + "; the login must be a member of webhooks_collector");
    } else {
      fail(error.kind == RemoteError::Kind::kAnswer ? "failing" : "unreachable", error.what());
    }
  } catch (const std::exception& error) {
    fail("failing", error.what());
  }
  save_status_if_due();
}

Micros Source::due_at() const {
  if (!remote_) return connect_at_;
  if (!progress_.idle) return kNever;
  if (progress_.must_settle) {
    // Nothing tells us when the standby has caught up, so it is asked less often the longer it takes.
    const Micros now = steady_clock();
    return now + std::max(kMillisecond, (now - progress_.stored_at) / 8);
  }
  if (!progress_.batch.empty()) return may_fetch() ? kLongAgo : kNever;
  return std::min(progress_.poll_at, progress_.survey_at);
}

Source::Load Source::load() const {
  const Progress& p = progress_;
  const bool is_fetching = p.on_answer == &Source::fetched && steady_clock() < p.sent_at + kSecond;
  return {is_fetching ? p.load.fetching : 0, p.load.buffered};
}

void Source::advance() {
  if (!remote_ && connect_at_ <= steady_clock()) connect();
  if (!remote_ || !remote_->advance()) return;
  progress_.idle = true;
  if (const OnAnswer on_answer = std::exchange(progress_.on_answer, nullptr)) {
    progress_.slowest_answer = std::max(progress_.slowest_answer, steady_clock() - progress_.sent_at);
    (this->*on_answer)(remote_->answer());
    remote_->free_answer();
  }
  make_next_call();
}

void Source::connect() {
  const auto text = keys_.open(stored_.sealed_conninfo, source_context(stored_.name), current_time());
  if (!text && keys_.is_reading()) {
    connect_at_ = steady_clock() + 10 * kMillisecond;
    return;
  }
  if (!text) throw std::runtime_error("no master key in the keyring opens the connection string");
  Conninfo conninfo(*text);
  const auto password = conninfo.options.find("password");
  password_ = password != conninfo.options.end() ? password->second : "";
  // Stars in place of the name of the user or the database would tell that the password is the same.
  if (std::ranges::count(conninfo.options, password_, [](const auto& option) { return option.second; }) > 1)
    password_.clear();
  timeout_ = conninfo.timeout;
  remote_.emplace(std::move(conninfo));
}

void Source::send(const SourceCall& call, OnAnswer on_answer) {
  progress_.sent_at = steady_clock();
  progress_.on_answer = on_answer;
  progress_.idle = false;
  remote_->send(call.sql, call.parameters, patience_ * timeout_, memory_for_answer());
}

void Source::make_next_call() {
  Progress& p = progress_;
  const Micros now = steady_clock();
  if (!p.claimed) {
    return send(claim_call(stored_.installation, stored_.moved_here ? stored_.id : ""), &Source::claimed);
  }
  if (p.must_settle) {
    if (standby_has(p.stored_up_to)) return send(settle_call(p.receipts), &Source::settled);
    if (now > p.stored_at + kSecond) set_state("waiting", "waiting for this server's synchronous standby");
    return;
  }
  if (!p.batch.empty()) return fetch();
  if (should_free_buffer()) {
    // The listing is kept, or a tenant with large payloads would be first in every round.
    remote_.reset();
    p.claimed = p.idle = false;
    p.load = {};
    return;
  }
  p.has_caught_up |= p.listing.empty() && p.survey_at != kLongAgo;
  if (p.survey_at <= now) {
    // A few rows can wait long too, if they are large or the source is slow.
    const bool counting =
        !std::exchange(p.has_caught_up, false) || p.has_backlog || p.listing.size() > Listing::kBatchRows;
    return send(survey_call(stored_.installation, counting), &Source::surveyed);
  }
  if (p.listing.empty() && !p.may_list && std::exchange(p.has_backlog, false)) {
    p.poll_at = p.sure_round_at = now;
  }
  // Listings and batches take turns, so that neither can starve the other.
  if (p.listing.wants_more() && (p.listing.empty() || !p.just_listed)) {
    if (p.may_list)
      return send(list_call(p.listing.next_range(), p.is_narrow ? p.recent_seq : 0), &Source::listed);
    if (p.poll_at <= now) return send(activity_call(), &Source::polled);
  }
  p.just_listed = false;
  p.batch = p.listing.take_batch();
  if (!p.batch.empty()) fetch();
}

bool Source::may_fetch() const {
  return size_of(progress_.batch) <= kSmallLoad || total_load_().fetching < kMostLoad;
}

void Source::fetch() {
  Progress& p = progress_;
  if (!may_fetch()) return;
  const std::vector<Listing::Key> batch = std::exchange(p.batch, {});
  p.load.fetching = size_of(batch);
  const std::int64_t largest = std::ranges::max_element(batch, {}, &Listing::Key::size)->size;
  if (largest > kSmallLoad) p.load.buffered = std::max(p.load.buffered, largest);
  send(fetch_call(stored_.installation, batch), &Source::fetched);
}

// Only the end of the connection frees libpq's buffer. A source that is alone in having a large one keeps it.
bool Source::should_free_buffer() const {
  const std::int64_t own = progress_.load.buffered;
  return own > 0 && total_load_().buffered > std::max(own, kMostLoad);
}

void Source::claimed(const RemoteRows& /*rows*/) {
  if (remote_->encoding() < 0)
    throw RemoteError(RemoteError::Kind::kAnswer, "the source's encoding is unknown");
  progress_.claimed = true;
}

// On Citus a commit may follow its insert without changing the answer again. So listing goes on for a second
// after a change, and is done now and then without one.
void Source::polled(const RemoteRows& rows) {
  Progress& p = progress_;
  const Micros now = steady_clock();
  const Activity activity = read_activity(rows);
  if (std::exchange(p.activity, activity) != activity) p.active_until = now + kSecond;
  p.may_list = now < p.active_until || p.sure_round_at <= now || p.more_waits;
  if (p.next_recent_at <= now) {
    p.recent_seq = std::exchange(p.next_recent_seq, activity.last_seq);
    p.next_recent_at = now + kSecond / 2;
  }
  p.is_narrow = p.rounds_are_slow && now < p.sure_round_at && !p.more_waits;
  p.poll_at = p.sent_at + stored_.poll_interval;
  p.more_waits = p.found_rows = false;
  p.round_cost = 0;
}

void Source::listed(const RemoteRows& rows) {
  Progress& p = progress_;
  const Micros now = steady_clock();
  p.found_rows |= rows.size() > 0 || !p.listing.empty();
  p.more_waits |= p.listing.add(read_places(rows, p.listing.next_range()));
  p.has_backlog |= p.more_waits;
  p.just_listed = true;
  p.round_cost += now - p.sent_at;
  if (!p.listing.is_between_rounds()) return;

  p.may_list = false;
  // Rows that are dead or not yet committed make a round slow, and the source must not spend all its time so.
  // A round is followed by a rest of the same length, except that a slow one over all tenants becomes rare
  // instead. Events have waited for it already, and the narrow round that finds them should start at once.
  if (!p.is_narrow) p.rounds_are_slow = p.round_cost > kSlowRound && !p.more_waits;
  const Micros rest = p.rounds_are_slow && !p.is_narrow ? 0 : p.round_cost;
  p.poll_at = p.more_waits ? now : std::max(p.poll_at, now + rest);
  if (p.is_narrow) return;
  p.sure_round_at = now + std::max(kSecond, kRareShare * p.round_cost);
  if (p.found_rows) return;
  status_.depth = 0;
  status_.oldest_at = kNever;
  note_success();
}

void Source::fetched(const RemoteRows& rows) {
  Progress& p = progress_;
  std::vector<SourceRow> found = read_rows(rows);
  // A row that was locked when it should have been deleted is stored already.
  std::erase_if(found, [&](const SourceRow& row) {
    return std::ranges::any_of(p.receipts, [&](const Receipt& receipt) {
      return receipt.seq == row.seq && receipt.created_at == row.created_at;
    });
  });
  p.must_settle = !found.empty() || !p.receipts.empty();
  if (found.empty()) return;

  const Micros received_at = wall_clock();
  const Micros lead =
      clock_lead(found.front().read_at, received_at - (steady_clock() - p.sent_at), received_at);
  std::vector<Receipt> receipts;
  in_transaction_("collecting", [&](Transaction& transaction) {
    receipts = store_collected(transaction, found, remote_->encoding(), lead);
  });
  p.stored_up_to = flush_wal();
  p.stored_at = steady_clock();
  for (Receipt& receipt : receipts) {
    if (receipt.refusal.empty()) status_.collected_at = received_at;
    p.receipts.push_back(std::move(receipt));
  }
}

void Source::settled(const RemoteRows& rows) {
  Progress& p = progress_;
  const std::set<std::int64_t> left = read_unsettled(rows);
  const auto done =
      std::erase_if(p.receipts, [&](const Receipt& receipt) { return !left.contains(receipt.seq); });
  if (std::ssize(p.receipts) >= Listing::kBatchRows) {
    throw RemoteError(RemoteError::Kind::kAnswer,
                      "a transaction at the source has locked many rows of the outbox");
  }
  p.must_settle = false;
  status_.depth = std::max<std::int64_t>(status_.depth.value_or(0) - static_cast<std::int64_t>(done), 0);
  if (status_.depth == 0) status_.oldest_at = kNever;
  note_success();
}

void Source::surveyed(const RemoteRows& rows) {
  const Survey survey = read_survey(rows);
  const Micros now = steady_clock();
  progress_.survey_at =
      now + std::max({kSecond, stored_.poll_interval, kRareShare * (now - progress_.sent_at)});
  if (survey.depth) {
    status_.depth = survey.depth;
    status_.oldest_at = survey.age ? current_time() - *survey.age : kNever;
  } else if (status_.state == "collecting") {
    // Little waits, and it is collected as it comes.
    status_.depth = progress_.listing.size();
    status_.oldest_at = kNever;
  }
  status_.refused = survey.refused;
  refusal_ = survey.refused > 0 ? "a row was refused: " + survey.reason : "";
  if (status_.state == "collecting") set_state("collecting", refusal_);
}

void Source::note_success() {
  if (progress_.slowest_answer < timeout_ / 2) patience_ = 1;
  rest_ = 0;
  set_state("collecting", refusal_);
}

void Source::set_state(const char* state, std::string error) {
  error = fit_to_show(std::move(error), password_);
  const bool was_well = status_.state == "collecting" || status_.state == "starting";
  const bool is_well = std::string_view(state) == "collecting";
  // A source chooses its messages, so only a change of state is logged.
  if (status_.state != state && !(was_well && is_well)) {
    report(is_well ? LOG : WARNING,
           "webhooks: source \"" + stored_.name + "\" is " + state + (is_well ? " again" : ": " + error));
  }
  if (is_well) seen_at_ = current_time();
  status_.state = state;
  status_.error = std::move(error);
}

void Source::fail(const char* state, const std::string& error) {
  remote_.reset();
  progress_ = {};
  rest_ = std::clamp(2 * rest_, 50 * kMillisecond, kLongestRest);
  connect_at_ = steady_clock() + rest_;
  set_state(state, error);
}

// An idle source's row is still written now and then, as its seen_at says for how long events may have waited
// if the collector stops or stalls.
void Source::save_status_if_due() {
  const Micros now = steady_clock();
  if (status_ == saved_ && seen_at_ < saved_seen_at_ + 30 * kSecond) return;
  if (now < saved_at_ + (status_.state != saved_.state ? 50 * kMillisecond : kSecond / 2)) return;
  saved_at_ = now;
  try {
    in_transaction_("saving a source's status",
                    [&](Transaction& /*transaction*/) { save_status(stored_.id, status_, seen_at_); });
    saved_ = status_;
    saved_seen_at_ = seen_at_;
  } catch (const Error&) {
    return;  // a user's lock or an altered table, which readiness() shows; it is tried again
  }
}

}  // namespace webhooks::pg
