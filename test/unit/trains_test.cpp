#include "sender/trains.h"

#include <gmock/gmock.h>

namespace webhooks::sender {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class TrainsTest : public testing::Test {
 protected:
  bool hand_over(std::uint64_t id, std::uint64_t train) {
    const std::string body = "body " + std::to_string(id);  // gone before a follower starts
    return trains.admit({id, 1000, "url", "", "", "", body, train});
  }

  void answer(std::uint64_t id, std::uint16_t status) {
    Result result;
    result.id = id;
    result.status = status;
    trains.finished(result);
    trains.advance();
  }

  Owned<event_base, event_base_free> loop{event_base_new()};
  std::vector<std::string> started;
  std::vector<std::uint64_t> unsent;
  Trains trains{loop.get(), [this](const Request& request) { started.emplace_back(request.body); },
                [this](const Result& result) {
                  EXPECT_EQ(result.failure, Failure::kUnsent);
                  unsent.push_back(result.id);
                }};
};

TEST_F(TrainsTest, SendsOneAtATimeInOrder) {
  EXPECT_TRUE(hand_over(1, 7));
  EXPECT_FALSE(hand_over(2, 7));
  EXPECT_FALSE(hand_over(3, 7));
  EXPECT_TRUE(hand_over(4, 0));
  answer(4, 200);
  EXPECT_THAT(started, IsEmpty());
  answer(1, 200);
  EXPECT_THAT(started, ElementsAre("body 2"));
  answer(2, 204);
  answer(3, 200);
  EXPECT_THAT(started, ElementsAre("body 2", "body 3"));
  EXPECT_TRUE(hand_over(5, 7)) << "a latecomer finds the slot free";
}

TEST_F(TrainsTest, GivesTheRestBackAfterAFailure) {
  for (const int id : {1, 2, 3}) hand_over(id, 7);
  answer(1, 429);
  EXPECT_THAT(started, IsEmpty());
  EXPECT_THAT(unsent, ElementsAre(2, 3));
}

TEST_F(TrainsTest, ARecallKeepsTheSlotTaken) {
  for (const int id : {1, 2}) hand_over(id, 7);
  trains.recall();
  EXPECT_THAT(unsent, ElementsAre(2));
  EXPECT_FALSE(hand_over(3, 7));
}

TEST_F(TrainsTest, NothingWaitsBehindAHangingRequest) {
  for (const int id : {1, 2}) hand_over(id, 7);
  while (unsent.empty()) ASSERT_EQ(event_base_loop(loop.get(), EVLOOP_ONCE), 0);
  EXPECT_THAT(unsent, ElementsAre(2));
}

}  // namespace
}  // namespace webhooks::sender
