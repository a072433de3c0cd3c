#include "sender/destination.h"

#include <gmock/gmock.h>

#include "core/refusal.h"

namespace webhooks::sender {
namespace {

using testing::HasSubstr;

EgressPolicy policy(std::string networks = "", bool allow_loopback = false) {
  EgressPolicy result;
  result.ports = {443, 80};
  result.networks = std::move(networks);
  result.allow_loopback = allow_loopback;
  return result;
}

// The addresses that may be dialled, or the reason why none may.
std::string judge(const EgressPolicy& rules, std::string_view text,
                  std::initializer_list<const char*> answers = {}, std::string_view allowed_networks = "") {
  try {
    const Url url = parse_url(text);
    std::vector<Address> addresses = fixed_addresses(url.host);
    for (const char* answer : answers) addresses.push_back(Address::parse(answer).value());
    std::string approved;
    for (const Address& address : Destination(url, rules, allowed_networks).approve(addresses)) {
      approved += address.host() + ";";
    }
    return approved;
  } catch (const Refusal& refusal) {
    return refusal.what();
  }
}

TEST(Destination, OneBadAnswerRefusesTheName) {
  EXPECT_EQ(judge(policy(), "https://a.example", {"11.0.0.1", "2003::1"}), "11.0.0.1;[2003::1];");
  EXPECT_THAT(judge(policy(), "https://a.example", {"11.0.0.1", "2003::1", "fc00::1"}), HasSubstr("private"));
}

TEST(Destination, AProfileOpensOnlyItsNetworksAndPorts) {
  EXPECT_EQ(judge(policy("10.1.0.0/16"), "https://10.1.0.1"), "10.1.0.1;");
  EXPECT_EQ(judge(policy("10.1.0.0/16"), "https://11.0.0.1"), "11.0.0.1;");
  EXPECT_THAT(judge(policy("10.1.0.0/16"), "https://10.2.0.1"), HasSubstr("private"));
  EXPECT_THAT(judge(policy("10.1.0.0/16"), "https://10.1.0.1:5432"), HasSubstr("port 5432"));
}

TEST(Destination, NothingOpensAForbiddenAddress) {
  const EgressPolicy widest = policy("0.0.0.0/0,::/0", true);
  for (const char* answer : {"0.0.0.0", "::", "169.254.1.1", "100.100.100.200", "224.0.0.1", "fe80::1",
                             "fd00:ec2::254", "64:ff9b::169.254.1.1", "64:ff9b::127.0.0.1"}) {
    EXPECT_THAT(judge(widest, "https://a.example", {answer}), HasSubstr("not public")) << answer;
  }
}

TEST(Destination, AllowLoopbackLoosensNothingElse) {
  const EgressPolicy development = policy("", true);
  EXPECT_EQ(judge(development, "http://a.example:8080", {"127.0.0.9"}), "127.0.0.9;");
  EXPECT_THAT(judge(development, "http://a.example", {"127.0.0.1", "11.0.0.1"}), HasSubstr("HTTPS required"));
  EXPECT_THAT(judge(development, "https://a.example:8080", {"11.0.0.1"}), HasSubstr("port"));
  EXPECT_THAT(judge(development, "https://10.0.0.1"), HasSubstr("private"));
}

TEST(Destination, NetworksAloneAreNoWayToPlainHttp) {
  EXPECT_THAT(judge(policy("127.0.0.0/8"), "http://127.0.0.1"), HasSubstr("HTTPS required"));
  EXPECT_THAT(judge(policy("10.0.0.0/8", true), "http://10.0.0.1"), HasSubstr("HTTPS required"));
}

EgressPolicy with_http(std::string networks) {
  EgressPolicy result = policy(std::move(networks));
  result.allow_http = true;
  return result;
}

TEST(Destination, AllowHttpOpensOnlyTheProfilesInternalNetworks) {
  const EgressPolicy internal = with_http("10.1.0.0/16,fd12::/16");
  EXPECT_EQ(judge(internal, "http://10.1.0.1"), "10.1.0.1;");
  EXPECT_EQ(judge(internal, "http://a.example", {"10.1.0.1", "fd12::1"}), "10.1.0.1;[fd12::1];");
  EXPECT_EQ(judge(internal, "https://11.0.0.1"), "11.0.0.1;");
  EXPECT_THAT(judge(internal, "http://10.2.0.1"), HasSubstr("private"));
  EXPECT_THAT(judge(internal, "http://10.1.0.1:8080"), HasSubstr("port"));
  EXPECT_THAT(judge(internal, "http://a.example", {"10.1.0.1", "11.0.0.1"}), HasSubstr("HTTPS required"));
  EXPECT_THAT(judge(with_http(""), "http://a.example"), HasSubstr("HTTPS required"));
  for (const char* url : {"http://11.0.0.1", "http://[2003::1]", "http://[::ffff:11.0.0.1]",
                          "http://127.0.0.1", "http://[::1]", "http://localhost"}) {
    EXPECT_THAT(judge(with_http("0.0.0.0/0,::/0"), url), HasSubstr("HTTPS required")) << url;
  }
}

TEST(Destination, EachKindOfAddressHasItsCode) {
  const std::pair<const char*, std::string_view> kinds[] = {{"127.0.0.1", "loopback"},
                                                            {"10.0.0.1", "private"},
                                                            {"fc00::1", "private"},
                                                            {"100.64.0.1", "carrier_nat"},
                                                            {"fe80::1", "link_local"},
                                                            {"100.100.100.200", "metadata"},
                                                            {"::", "unspecified"},
                                                            {"224.0.0.1", "multicast"},
                                                            {"255.255.255.255", "broadcast"},
                                                            {"192.0.2.1", "documentation"},
                                                            {"2002::1", "tunnel"},
                                                            {"2001::1", "tunnel"},
                                                            {"::2", "tunnel"},
                                                            {"198.18.0.1", "reserved"},
                                                            {"240.0.0.1", "reserved"},
                                                            {"4000::1", "reserved"}};
  const Destination destination(parse_url("https://a.example"), policy(), "");
  for (const auto& [address, kind] : kinds) {
    try {
      std::ignore = destination.approve({Address::parse(address).value()});
      ADD_FAILURE() << address;
    } catch (const PolicyRefusal& refusal) {
      EXPECT_EQ(detail_code(refusal.detail), std::string(kind) + "_address");
      EXPECT_EQ(failure_of(refusal.detail), Failure::kRefused);
    }
  }
}

TEST(Destination, AllowedNetworksOnlyNarrow) {
  EXPECT_EQ(judge(policy(), "https://11.0.0.1", {}, "11.0.0.0/24"), "11.0.0.1;");
  EXPECT_THAT(judge(policy(), "https://11.0.1.1", {}, "11.0.0.0/24"), HasSubstr("allowed networks"));
  EXPECT_THAT(judge(policy(), "https://10.0.0.1", {}, "10.0.0.0/8"), HasSubstr("private"));
  EXPECT_THAT(judge(policy("", true), "https://127.0.0.2", {}, "127.0.0.1/32"),
              HasSubstr("allowed networks"));
}

TEST(Destination, LocalhostIsWhicheverLoopbackIsOpen) {
  EXPECT_THAT(judge(policy(), "https://app.localhost"), HasSubstr("loopback"));
  EXPECT_EQ(judge(policy("", true), "https://localhost"), "127.0.0.1;[::1];");
  EXPECT_EQ(judge(policy("127.0.0.0/8"), "https://localhost"), "127.0.0.1;");
  EXPECT_EQ(judge(policy("", true), "https://localhost", {}, "::1/128"), "[::1];");
}

TEST(Url, TheOriginAlwaysHasItsPort) {
  EXPECT_EQ(parse_url("HTTPS://A.example./x?y").origin, "https://a.example:443");
  EXPECT_EQ(parse_url("http://[0::1]:08080").origin, "http://[::1]:8080");
}

TEST(Url, ARedirectsTargetIsAbsoluteAndHoldsNoSecret) {
  const std::pair<std::string, std::string> targets[] = {
      {"https://me:pw@B.example:8443/in?token=1#part", "https://b.example:8443/in"},
      {"//me:pw@b.example", "https://b.example/"},
      {"/login?next=%zz \x01", "https://a.example/login"},
      {"../new hook/\xff{", "https://a.example/new%20hook/%FF%7B"},
      {"?token=1", "https://a.example/old/hook"},
      {"http://[::1]:81/", "http://[::1]:81/"},
      {"/" + std::string(9000, 'x'), "https://a.example/" + std::string(kMaxLocationSize - 18, 'x')},
      {"ftp://b.example/", ""},
      {"https://b.example:x/", ""},
      {"", ""}};
  for (const auto& [location, target] : targets) {
    EXPECT_EQ(redirect_target("https://a.example/old/hook?key=1", location), target) << location;
  }
}

TEST(Url, ProxiesAsPeopleWriteThem) {
  for (const char* text :
       {"proxy.example:3128", "http://proxy.example:3128/", " HTTP://Proxy.Example:3128\n"}) {
    const Proxy proxy = parse_proxy(text);
    EXPECT_EQ(std::tuple(proxy.host, proxy.port, proxy.credentials), std::tuple("proxy.example", 3128, ""));
  }
  EXPECT_EQ(parse_proxy("http://me:p%40ss@[::1]:1").credentials, "me:p%40ss@");
  for (const char* text : {"socks5://proxy.example", "https://proxy.example", "proxy.example:x", "http://"}) {
    EXPECT_THROW(parse_proxy(text), Refusal) << text;
  }
}

}  // namespace
}  // namespace webhooks::sender
