#include "core/template.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/refusal.h"

namespace webhooks {
namespace {

std::string render(std::string_view json, std::string_view payload) {
  std::int64_t announced = 0;
  const auto rendered =
      Template(json).render(Envelope("evt_\"1", "a.b", "2", 0, payload), [&](std::int64_t size) {
        announced = size;
        return true;
      });
  EXPECT_EQ(std::ssize(rendered->body(false)), announced);
  return std::string(rendered->body(true));
}

std::string repeated(std::string_view text, int times) {
  std::string out;
  while (times-- > 0) out += text;
  return out;
}

TEST(Template, TakesTheEnvelopesMembers) {
  EXPECT_EQ(render(R"(["{{id}}", "{{ type }}/{{version}}", "{{timestamp}}", "{{data}}"])", " 1.50 "),
            R"(["evt_\"1", "a.b/2", "2000-01-01T00:00:00.000000Z", 1.50])");
}

TEST(Template, AWholeStringKeepsItsTypeAndOtherTextBecomesText) {
  const auto both = [](std::string_view payload) {
    return render(R"(["{{data.x}}","<{{data.x}}>"])", payload);
  };
  EXPECT_EQ(both(R"({"x":12345678901234567890.0})"),
            R"([12345678901234567890.0,"<12345678901234567890.0>"])");
  EXPECT_EQ(both(R"({"x":"\\\"{{id}}\\"})"), R"(["\\\"{{id}}\\","<\\\"{{id}}\\>"])");
  EXPECT_EQ(both("{\"x\":[\"\\n\",\n1]}"),
            "[[\"\\n\",\n1],"
            R"("<[\"\\n\",\n1]>"])");
  for (const char* nothing : {R"({"x":null})", "{}", "[1]", R"("x")"})
    EXPECT_EQ(both(nothing), R"([null,"<>"])");
}

TEST(Template, AKeyStaysAString) { EXPECT_EQ(render(R"({"{{data}}" : "{{data}}"})", "7"), R"({"7" : 7})"); }

TEST(Template, EscapedBracesAreText) {
  EXPECT_EQ(render(R"({"a":{"b":"\u007b{id}} }}"}})", "7"), R"({"a":{"b":"\u007b{id}} }}"}})");
}

TEST(Template, KeysAreComparedWithoutTheirEscapes) {
  EXPECT_EQ(
      render(R"(["{{data.😀}}","{{data.\u00e9\/€}}","{{data.[\ud800]}}","{{data.a}}","{{data.[a.\n]}}"])",
             R"({"\ud83d\ude00":1,"é/\u20ac":2,"\uD800":3,"a\u0000":4,"a.\u000a":5})"),
      "[1,2,3,null,5]");
}

TEST(Template, TheLastOfARepeatedKeyCountsWhole) {
  EXPECT_EQ(render(R"(["{{data.a.x.0}}","{{data.a.y}}"])", R"({"a":{"x":[1],"y":1},"a":{"y":2}})"),
            "[null,2]");
}

TEST(Template, ADeepPayloadAndManyPlaceholdersTakeOnePass) {
  constexpr int kDepth = 500'000;
  const std::string payload = "[" + repeated("[", kDepth) + repeated("]", kDepth) + ",7]";
  EXPECT_EQ(render('"' + repeated("{{data.1}}{{data.0.0.1}}", 2500) + '"', payload),
            '"' + repeated("7", 2500) + '"');
}

TEST(Template, ARefusedSizeIsNotWritten) {
  const Envelope envelope("e", "a", "1", 0, "[" + repeated("\"\",", 400'000) + "1]");
  EXPECT_EQ(Template('"' + repeated("{{data}}", 8000) + '"')
                .render(envelope,
                        [](std::int64_t size) {
                          EXPECT_EQ(size, std::int64_t{8000} * 2'000'003 + 2);
                          return false;
                        }),
            nullptr);
}

TEST(Template, NamesAThousandDifferentPartsAtMost) {
  std::string text = "\"{{data}}";
  for (int i = 1; i < 1000; ++i) text += "{{data." + std::to_string(i) + "}}{{data.1}}";
  EXPECT_TRUE(Template(text + '"').is_valid());
  EXPECT_THAT([&] { Template(text + "{{data.1.a}}\"").check(); },
              testing::ThrowsMessage<Refusal>(testing::HasSubstr("more than 1000 different parts")));
}

TEST(Template, OnlyThePayloadsKeysHaveACase) {
  EXPECT_EQ(render(R"(["{{TYPE}}","{{Data.A}}"])", R"({"A":1,"a":2})"), R"(["a.b",1])");
}

TEST(Template, AKeyThatWouldSilentlyMatchNothingIsRefused) {
  for (const auto& [placeholder, cause] : {std::pair{"{{data.a\u00a0}}", "invisible"},
                                           {"{{\u200btype}}", "invisible"},
                                           {"{{data.['a b']}}", "quotes"},
                                           {R"({{data.[\"a b\"]}})", "quotes"},
                                           {"{{data.\u201ca\u201d}}", "quotes"}}) {
    const Template wrong(std::string("\"") + placeholder + '"');
    EXPECT_THAT([&] { wrong.check(); }, testing::ThrowsMessage<Refusal>(testing::HasSubstr(cause)));
  }
  EXPECT_EQ(render("\"{{data.[a\u00a0b]}}\"", "{\"a\u00a0b\":1}"), "1");
}

TEST(Template, AMistakeHasAPosition) {
  for (const std::string& text :
       std::vector<std::string>{"{{", "{{id}", "{{}}", "{{kind}}", "{{type.0}}", "{{data.}}", "{{data..a}}",
                                "{{data.a[0]}}", "{{data.[a}}", "{{data.a | upper}}", "{{{data}}}", "{{#if}}",
                                "{{data" + repeated(".a", 32) + "}}"}) {
    const Template wrong("[\n\"é{{id}}" + text + R"(", "}}"])");
    EXPECT_FALSE(wrong.is_valid()) << text;
    EXPECT_THAT([&] { wrong.check(); },
                testing::ThrowsMessage<Refusal>(testing::HasSubstr("line 2, column 9:")));
  }
}

}  // namespace
}  // namespace webhooks
