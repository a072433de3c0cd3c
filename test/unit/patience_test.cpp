#include "sender/patience.h"

#include <gtest/gtest.h>

namespace webhooks::sender {
namespace {

constexpr Micros kNow = 1000 * kDay;
constexpr SenderLoad kBusySender{30, 1000};

HostLoad waiting_host(Micros latency) {
  HostLoad host{.running = 1, .waits_since = kNow};
  host.note_answer(latency, kNow);
  return host;
}

Micros wait_of(const HostLoad& host, const SenderLoad& sender, Micros now = kNow) {
  return next_connection_at(host, sender, now) - kNow;
}

TEST(Patience, NoneForAFirstConnectionALostOneOrWhileThereAreFew) {
  HostLoad host = waiting_host(kMillisecond);
  EXPECT_EQ(wait_of(host, {30, 100}), 0);
  host.lost = 1;
  EXPECT_EQ(wait_of(host, kBusySender), 0);
  host.note_handshake(kNow);
  EXPECT_GT(wait_of(host, kBusySender), 0);
  host.running = 0;
  EXPECT_EQ(wait_of(host, kBusySender), 0);
}

TEST(Patience, IsLongOnlyForAQuickHostOfABusySender) {
  EXPECT_EQ(wait_of(waiting_host(kMillisecond), kBusySender), 15 * kSecond);
  EXPECT_EQ(wait_of(waiting_host(5 * kMillisecond), kBusySender), 3 * kSecond);
  EXPECT_EQ(wait_of(waiting_host(kMillisecond), {2, 1000}), 200 * kMillisecond);
  EXPECT_EQ(wait_of(waiting_host(100 * kMillisecond), kBusySender), 200 * kMillisecond);
}

TEST(Patience, EndsWhenAQuickHostFallsSilent) {
  EXPECT_LE(wait_of(waiting_host(kMillisecond), kBusySender, kNow + kSecond / 4), kSecond / 4);
}

TEST(Patience, OneLateAnswerDoesNotMakeAHostSlow) {
  HostLoad host = waiting_host(kMillisecond);
  host.note_answer(80 * kMillisecond, kNow);
  EXPECT_GT(wait_of(host, kBusySender), kSecond);
}

TEST(Patience, LastsUntilShortlyAfterABurstOfHandshakes) {
  HostLoad host = waiting_host(100 * kMillisecond);
  host.running = 20;
  SenderLoad sender = kBusySender;
  EXPECT_EQ(wait_of(host, sender), 10 * kMillisecond);
  for (int n = 0; n < 1000; ++n) sender.note_handshake(false, kNow);
  EXPECT_EQ(wait_of(host, sender), 250 * kMillisecond);
}

TEST(Patience, BeginsAsSoonAsManyHostsAreBeingConnected) {
  SenderLoad sender{30, 20};
  for (int n = 0; n < 20; ++n) sender.note_handshake(true, kNow);
  EXPECT_GT(wait_of(waiting_host(kMillisecond), sender), 0);
  EXPECT_EQ(wait_of(waiting_host(kMillisecond), sender, kNow + kSecond), kSecond);
}

}  // namespace
}  // namespace webhooks::sender
