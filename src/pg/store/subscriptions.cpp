#include "pg/store/subscriptions.h"

#include <charconv>

#include "pg/store/findings.h"
#include "pg/support/query.h"

namespace webhooks::pg {

namespace {

using Texts = std::vector<std::string>;

StoredTenant read_tenant(Row& row) {
  StoredTenant tenant{row.get<std::string>("tenant"), row.get<bool>("tenant_enabled"), {}};
  tenant.limits.weight = std::max(row.get<int>("tenant_weight"), 1);
  tenant.limits.max_concurrency = row.get<int>("tenant_concurrency");
  tenant.limits.rate = {row.get<int>("tenant_rate_limit"), row.get<Micros>("tenant_rate_period")};
  return tenant;
}

SubscriptionLimits read_limits(Row& row) {
  SubscriptionLimits limits;
  limits.active = row.get<bool>("active");
  limits.ordered = row.get<bool>("ordered");
  limits.max_concurrency = row.get<int>("max_concurrency");
  limits.rate = {row.get<int>("rate_limit"), row.get<Micros>("rate_period")};
  limits.rate_per_type = row.get<bool>("rate_per_type");
  return limits;
}

// Takes the digits with which each element starts, so that 5xx becomes 5.
std::vector<int> statuses_of(const Texts& list) {
  std::vector<int> statuses;
  for (const std::string& each : list) {
    int status = 0;
    std::from_chars(each.data(), each.data() + each.size(), status);
    if (status > 0) statuses.push_back(status);
  }
  return statuses;
}

SubscriptionSettings read_settings(Row& row) {
  SubscriptionSettings settings;
  settings.interest.event_types = row.get<Texts>("event_types");
  settings.interest.gets_from = row.get<Micros>("gets_from");
  settings.interest.filter = row.get<std::string>("filter");
  settings.interest.channels = row.get<Texts>("channels");
  std::ranges::sort(settings.interest.channels);
  settings.inactive_since = row.get("inactive_since", kNever);
  settings.timeout = row.get<Micros>("timeout");
  settings.rules.max_attempts = row.get<int>("max_attempts");
  settings.rules.base = row.get<Micros>("retry_base");
  settings.rules.cap = row.get<Micros>("retry_cap");
  settings.rules.disable_on = row.get<std::vector<int>>("disable_on");
  const auto retry_on = row.get<Texts>("retry_on");
  settings.rules.retry_on = statuses_of(retry_on);
  settings.rules.retry_refused = std::ranges::count(retry_on, "refused") > 0;
  settings.rules.succeed_on = statuses_of(row.get<Texts>("succeed_on"));
  settings.resumed_at = row.get<Micros>("resumed_at");
  return settings;
}

Health read_health(Row& row) {
  Health health;
  health.failing_since = row.get("failing_since", kNever);
  health.breaker_opened_at = row.get("breaker_opened_at", kNever);
  const Micros held_until = row.get("held_until", kLongAgo);
  // A stored hold for a rate limit is not restored. If the limit still applies, the scheduler finds that by
  // itself.
  const auto held_for = row.get<std::string_view>("held_for");
  for (const Hold hold : {Hold::kBreaker, Hold::kRetryAfter}) {
    if (held_for == hold_name(hold)) health.hold(hold, held_until);
  }
  return health;
}

Target read_target(Row& row) {
  Target target;
  target.url = row.get<std::string>("url");
  target.profile = row.get<std::string>("profile");
  target.allowed_networks = row.get<std::string>("allowed_networks");
  target.header_prefix = row.get<std::string>("header_prefix");
  target.sealed_headers = row.get<std::string>("headers");
  target.sealed_oauth = row.get<std::string>("oauth");
  target.scheme = parse_scheme(row.get<std::string_view>("scheme"));
  target.envelope = row.get<bool>("envelope");
  if (const auto json = row.get<std::string_view>("template"); !json.empty()) {
    target.body_template = Template(to_utf8(json));
  }
  target.content_type = row.get<std::string>("content_type");
  target.reset_at = row.get<Micros>("reset_at");
  const auto ids = row.get<Texts>("key_ids");
  const auto secrets = row.get<Texts>("key_secrets");
  const auto expiries = row.get<std::vector<Micros>>("key_expiries");
  for (std::size_t i = 0; i < ids.size(); ++i) target.keys.push_back({ids[i], secrets.at(i), expiries.at(i)});
  return target;
}

}  // namespace

Texts all_subscription_ids() {
  static Query all("SELECT ARRAY(SELECT id FROM webhooks._subscription)");
  return all.value<Texts>();
}

void read_subscriptions(const Texts& ids, const std::function<void(StoredSubscription&)>& visit) {
  static Query rows("SELECT * FROM webhooks._worker_subscription WHERE id = ANY ($1)");
  rows.each(
      [&](Row& row) {
        StoredSubscription stored{row.get<std::string>("id"),
                                  read_tenant(row),
                                  row.get<std::string>("origin"),
                                  row.get<Micros>("created_at"),
                                  read_settings(row),
                                  read_limits(row),
                                  read_target(row),
                                  read_health(row),
                                  std::nullopt};
        if (const int duration = row.get("answered_in", -1); duration >= 0) stored.answered_in = duration;
        visit(stored);
      },
      ids);
}

std::vector<StoredTenant> read_tenants(const std::vector<std::string_view>& names) {
  static Query rows("SELECT tenant, t.* FROM unnest($1) tenant, webhooks._worker_tenant(tenant) t");
  std::vector<StoredTenant> tenants;
  rows.each([&](Row& row) { tenants.push_back(read_tenant(row)); }, names);
  return tenants;
}

void abandon_deliveries(const Texts& subscription_ids) {
  static Query abandon("SELECT webhooks._abandon($1)");
  abandon.run(subscription_ids);
}

void note_clock_went_back() {
  static Query note("SELECT webhooks._note_clock_went_back()");
  note.run();
}

}  // namespace webhooks::pg
