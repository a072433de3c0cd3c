#include "core/listing.h"

#include <gtest/gtest.h>

#include <random>

namespace webhooks {
namespace {

// A source's outbox, and a collector that empties it.
class ListingTest : public testing::Test {
 protected:
  void publish(const std::string& tenant, int rows, std::int64_t size = 100) {
    while (rows-- > 0) outbox_[tenant].push_back({++last_seq_, size});
  }

  std::vector<Listing::Key> step() {
    if (listing_.wants_more()) listing_.add(list(listing_.next_range()));
    std::vector<Listing::Key> batch = listing_.take_batch();
    for (const auto& [tenant, seq, size] : batch) {
      auto& rows = outbox_.at(tenant);
      EXPECT_EQ(seq, rows.front().seq);
      rows.pop_front();
      if (rows.empty()) outbox_.erase(tenant);
    }
    return batch;
  }

  Listing::Places list(const Listing::Range& range) {
    Listing::Places found;
    std::int64_t left = range.most_rows;
    for (auto next = outbox_.lower_bound(range.low); next != outbox_.end() && left > 0; ++next) {
      const auto& [tenant, rows] = *next;
      if ((!range.high.empty() && tenant >= range.high) || std::ssize(found) == Listing::kMostTenants) break;
      const std::int64_t count = std::min(left, std::ssize(rows));
      found[tenant].assign(rows.begin(), rows.begin() + count);
      left -= count;
      listed_ += count;
    }
    return found;
  }

  Listing listing_;
  Listing::Places outbox_;
  std::int64_t last_seq_ = 0;
  std::int64_t listed_ = 0;
};

TEST_F(ListingTest, EachRowIsListedOnceAndTakenInOrder) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): the test must repeat
  for (int round = 0; round < 300; ++round) {
    publish(std::to_string(random() % 40), random() % 20 == 0 ? 5000 : 3);
    if (round % 100 == 0) {
      for (int tenant = 0; tenant < 1500; ++tenant) publish("many " + std::to_string(tenant), 1);
    }
    EXPECT_LE(std::ssize(step()), Listing::kBatchRows);
  }
  for (int round = 0; round < 200; ++round) step();
  EXPECT_TRUE(outbox_.empty());
  EXPECT_EQ(listed_, last_seq_);
}

TEST_F(ListingTest, AQuietTenantPassesBacklogsOnEitherSide) {
  publish("b", 100'000);
  publish("d", 100'000);
  for (const char* quiet : {"a", "c", "e", "b ", ""}) {
    step();
    publish(quiet, 1);
    for (int round = 0; round < 4; ++round) step();
    EXPECT_FALSE(outbox_.contains(quiet)) << quiet;
  }
}

TEST_F(ListingTest, AQuietTenantPassesAFewLargeRows) {
  publish("b", 500, Listing::kBatchBytes);
  step();
  publish("a", 1);
  for (int round = 0; round < 4; ++round) step();
  EXPECT_FALSE(outbox_.contains("a"));
}

TEST_F(ListingTest, LargeRowsOfManyTenantsAreNotAllListedAtOnce) {
  for (int tenant = 0; tenant < 5000; ++tenant) publish(std::to_string(tenant), 2, Listing::kBatchBytes);
  for (int round = 0; round < 10; ++round) step();
  EXPECT_LE(listed_, 2 * Listing::kMostTenants);
}

TEST_F(ListingTest, ABatchIsBoundedInBytesButNeverEmpty) {
  publish("a", 1, 10 * Listing::kBatchBytes);
  publish("a", 3, Listing::kBatchBytes / 2);
  EXPECT_EQ(step().size(), 1U);
  EXPECT_EQ(step().size(), 2U);
}

}  // namespace
}  // namespace webhooks
