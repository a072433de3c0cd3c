#include "sender/address.h"

#include <gtest/gtest.h>

#include <random>

#include "core/refusal.h"

namespace webhooks {
namespace {

Address ip(const std::string& text) { return Address::parse(text.c_str()).value(); }

void expect_class(Reach reach, std::string_view name, std::initializer_list<const char*> addresses) {
  for (const char* text : addresses) {
    EXPECT_EQ(classify(ip(text)).reach, reach) << text;
    EXPECT_EQ(classify(ip(text)).name, name) << text;
  }
}

TEST(Classify, NeighboursOfEveryDeniedRangeArePublic) {
  expect_class(Reach::kPublic, "public",
               {"1.0.0.0",         "9.255.255.255",   "11.0.0.0",        "100.63.255.255",  "100.128.0.0",
                "126.255.255.255", "128.0.0.0",       "169.253.255.255", "169.255.0.0",     "172.15.255.255",
                "172.32.0.0",      "191.255.255.255", "192.0.1.0",       "192.0.3.0",       "192.88.98.255",
                "192.88.100.0",    "192.167.255.255", "192.169.0.0",     "198.17.255.255",  "198.20.0.0",
                "198.51.99.255",   "198.51.101.0",    "203.0.112.255",   "203.0.114.0",     "223.255.255.255",
                "168.63.129.17",   "2000::",          "2001:200::",      "2001:db7:ffff::", "2001:db9::",
                "2003::",          "3ffe:ffff::",     "3fff:1000::"});
}

TEST(Classify, InternalRangesFromEndToEnd) {
  expect_class(Reach::kLoopback, "loopback", {"127.0.0.0", "127.255.255.255", "::1", "::ffff:127.0.0.1"});
  expect_class(Reach::kInternal, "private",
               {"10.0.0.0", "10.255.255.255", "172.16.0.0", "172.31.255.255", "192.168.0.0",
                "192.168.255.255", "fc00::", "fdff:ffff::", "fec0::1"});
  expect_class(Reach::kInternal, "carrier-grade NAT", {"100.64.0.0", "100.127.255.255"});
  expect_class(Reach::kInternal, "documentation",
               {"192.0.2.255", "198.51.100.0", "203.0.113.9", "2001:db8::1", "3fff::", "3fff:fff:ffff::"});
  expect_class(Reach::kInternal, "benchmarking", {"198.18.0.0", "198.19.255.255"});
  expect_class(Reach::kInternal, "6to4", {"192.88.99.1", "2002:a00:1::1"});
  expect_class(Reach::kInternal, "Teredo", {"2001::1"});
  expect_class(Reach::kInternal, "reserved",
               {"192.0.0.1", "240.0.0.0", "255.255.255.254",
                "2001:1ff:ffff::", "1fff:ffff::", "4000::", "100::1", "64:ff9b:1::1", "::ffff:0:a00:1"});
}

TEST(Classify, WhatNothingOpens) {
  expect_class(Reach::kForbidden, "cloud metadata",
               {"169.254.169.254", "168.63.129.16", "100.100.100.200", "192.0.0.192", "fd00:ec2::254",
                "fd20:ce::254", "fd00:c1::a9fe:a9fe"});
  expect_class(Reach::kForbidden, "unspecified", {"0.0.0.0", "0.255.255.255", "::"});
  expect_class(Reach::kForbidden, "link-local", {"169.254.0.0", "169.254.255.255", "fe80::1", "febf::"});
  expect_class(Reach::kForbidden, "multicast", {"224.0.0.0", "239.255.255.255", "ff02::1"});
  expect_class(Reach::kForbidden, "broadcast", {"255.255.255.255"});
  expect_class(Reach::kForbidden, "IPv4-compatible", {"::127.0.0.1"});
  expect_class(Reach::kForbidden, "loopback", {"64:ff9b::127.0.0.1"});
}

TEST(Classify, WrappingAnIpv4AddressHidesNothing) {
  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    std::string text = std::to_string(random() % 256);
    for (int part = 0; part < 3; ++part) text += "." + std::to_string(random() % 256);
    ASSERT_EQ(ip("::ffff:" + text), ip(text));
    ASSERT_EQ(classify(ip("64:ff9b::" + text)).name, classify(ip(text)).name) << text;
  }
}

TEST(Address, TakesOnlyPlainSpellings) {
  for (const char* text : {"", "127.1", "0x7f000001", "2130706433", "010.0.0.1", "1.2.3.256", "fe80::1%lo"}) {
    EXPECT_FALSE(Address::parse(text)) << text;
  }
  EXPECT_EQ(ip("::FFFF:7f00:1").host(), "127.0.0.1");
  EXPECT_EQ(ip("2001:DB8:0:0::1").host(), "[2001:db8::1]");
}

TEST(Networks, MatchToTheBit) {
  const Networks networks(" 10.1.2.128/25 ,192.0.2.7, 2001:db8::/33\n");
  for (const char* text :
       {"10.1.2.128", "10.1.2.255", "192.0.2.7", "2001:db8:7fff::", "64:ff9b::192.0.2.7"}) {
    EXPECT_TRUE(networks.contains(ip(text))) << text;
  }
  for (const char* text : {"10.1.2.127", "10.1.3.128", "192.0.2.6", "2001:db8:8000::"}) {
    EXPECT_FALSE(networks.contains(ip(text))) << text;
  }
  EXPECT_TRUE(Networks(" ").empty());
}

TEST(Networks, KeepTheFamiliesApart) {
  EXPECT_FALSE(Networks("::/0").contains(ip("10.0.0.1")));
  EXPECT_FALSE(Networks("::/0").contains(ip("64:ff9b::10.0.0.1")));
  EXPECT_FALSE(Networks("0.0.0.0/0").contains(ip("fc00::1")));
  EXPECT_TRUE(Networks("::ffff:10.0.0.0/104").contains(ip("10.0.0.1")));
}

TEST(Networks, RefuseWhatIsNotCidr) {
  for (const char* text :
       {"10.0.0.0/33", "::/129", "10.0.0.0/", "10.0.0.0/-1", "10/8", "10.0.0.0/8x", ",::1"}) {
    EXPECT_THROW(Networks{text}, Refusal) << text;
  }
}

}  // namespace
}  // namespace webhooks
