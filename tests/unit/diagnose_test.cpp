#include <gtest/gtest.h>

#include <random>
#include <set>

#include "diagnose/embedded.hpp"
#include "diagnose/explain.hpp"
#include "diagnose/files.hpp"
#include "diagnose/python/loader.hpp"
#include "diagnose/releases.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

using namespace std::string_view_literals;

// The same each time, unless --gtest_shuffle and --gtest_repeat make a fuzzer of these tests.
std::mt19937 generator() {
  return std::mt19937(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed()
                                              : 1);
}

std::string explain_in_pieces(std::string_view log, const std::function<size_t()>& size) {
  Explainer explainer;
  explainer.read("log", [&] {
    const std::string_view piece = log.substr(0, size());
    log.remove_prefix(piece.size());
    return piece;
  });
  return report_json(explainer.report());
}

TEST(Pattern, KnowsWhatEveryMatchContains) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(ab\.cd?e)", "ab.c"},     {R"(a(?:long|longer)bc\d+)", "bc"}, {"abc|abcd", ""},
      {R"([a\]bcd]xy{0,3})", "x"}, {"(?P<n>Tesla V)1", "Tesla V"},     {"(?P<n>abc)?d", "d"}};
  for (const auto& [expression, literal] : cases) {
    EXPECT_EQ(Pattern(expression).literal(), literal) << expression;
  }
}

TEST(Rules, AreWellFormed) {
  std::vector<const Patterns*> lists{&rules().clues, &rules().source_lines};
  for (const Harmless& noise : rules().harmless) {
    lists.push_back(&noise.patterns);
  }
  for (const Cause& cause : rules().causes) {
    lists.insert(lists.end(),
                 {&cause.errors, &cause.warnings, &cause.symptoms, &cause.unless, &cause.details});
    EXPECT_FALSE(cause.title.empty() || cause.reason.empty()) << cause.id;
    EXPECT_FALSE(advise(cause, {}, {}).fixes.empty()) << cause.id;
    // Were there a cycle, its causes would explain each other away.
    std::vector<std::string> consequences = cause.explains;
    for (size_t next = 0; next < consequences.size(); ++next) {
      ASSERT_NE(consequences[next], cause.id);
      for (const std::string& id : rules().cause(consequences[next]).explains) {
        if (std::ranges::count(consequences, id) == 0) {
          consequences.push_back(id);
        }
      }
    }
  }
  for (const Patterns* patterns : lists) {
    for (const Pattern& pattern : *patterns) {
      EXPECT_FALSE(pattern.matches("Epoch 3: loss 0.25")) << pattern.expression();
    }
  }
}

TEST(Tables, GiveASourceForEveryRow) {
  for (const std::string_view table : {embedded::architectures_tsv, embedded::builds_tsv,
                                       embedded::drivers_tsv, embedded::libraries_tsv}) {
    std::set<size_t> widths;
    for (const std::string_view line : split(trim(table), '\n')) {
      if (!line.starts_with('#')) {
        widths.insert(split(line, '\t').size());
        EXPECT_GT(split(line, '\t').back().size(), 5U) << line;
      }
    }
    EXPECT_EQ(widths.size(), 1U);
  }
}

TEST(Tables, DoNotJudgeWhatIsNewer) {
  EXPECT_EQ(cuda_of_driver({535, 104}), (Version{12, 2}));
  EXPECT_FALSE(cuda_of_driver({999, 1}));
  EXPECT_NE(find_build("torch", {2, 5, 1}, {12, 1}), nullptr);
  EXPECT_EQ(find_build("torch", {2, 99}, {12, 6}), nullptr);
  EXPECT_FALSE(cuda_dropped_card({.cards = {{20, 0}}}, {13, 0}));
}

TEST(Releases, NeverDropTheCard) {
  size_t suggested = 0;
  for (const char* framework : {"torch", "tensorflow", "jax"}) {
    for (const Architecture& card : architectures()) {
      for (int python = 6; python < 17; ++python) {
        const diagnose::Setup setup{framework, {card.cc, {8, 0}}, {3, python}};
        for (const Build* build :
             {choose_build(setup, [](auto&) { return true; }), newest_build(setup)}) {
          if (build != nullptr) {
            ++suggested;
            EXPECT_TRUE(card.cc >= build->cc_min &&
                        (!card.cuda_last || build->cuda <= card.cuda_last) &&
                        (!card.cudnn_dropped || build->cudnn < card.cudnn_dropped))
                << framework << " " << build->last.text() << " on " << card.cc.text();
          }
        }
      }
    }
  }
  EXPECT_GT(suggested, 500U);
}

TEST(Explainer, FindsAMessageAtEveryOffset) {
  for (size_t offset = 3040; offset < 3160; ++offset) {
    const std::string log =
        std::string(offset, '\n') + "GPU is \x1b[1mlost" + std::string(4000, ' ');
    const std::string json = explain_in_pieces(log, [] { return 61; });
    EXPECT_NE(json.find("\"line\":" + std::to_string(offset + 1) + ",\"count\":1"), json.npos);
  }
}

TEST(Fuzz, ALogReadsTheSameHoweverItIsCut) {
  std::vector<std::string> parts{"\n",
                                 "\r",
                                 "\x1b[",
                                 "\x1b]",
                                 "0;31m",
                                 "\\",
                                 "\\n",
                                 "\\u001b[",
                                 "\\u00",
                                 "C:\\",
                                 "\"",
                                 "\xef\xbb",
                                 std::string("\0"sv),
                                 std::string(700, 'x'),
                                 "9.1.0",
                                 "99999999999",
                                 "120",
                                 " ",
                                 ", ",
                                 "but source was compiled with: ",
                                 "libcublas.so.",
                                 "found version ",
                                 "cuda>="};
  for (const Cause& cause : rules().causes) {
    for (const Pattern& pattern : cause.errors) {
      parts.push_back(pattern.literal());
    }
  }
  for (const Pattern& pattern : rules().clues) {
    parts.push_back(pattern.literal());
  }
  auto random = generator();
  for (int round = 0; round < 100; ++round) {
    constexpr std::string_view k_starts[] = {"", "", "", "\xff\xfe", "\x1f\x8b\x08"};
    std::string log(k_starts[random() % std::size(k_starts)]);
    for (size_t count = random() % 600; count > 0; --count) {
      log += parts[random() % (random() % 8 == 0 ? parts.size() : 23)];
    }
    ASSERT_EQ(explain_in_pieces(log, [&] { return 1 + random() % 900; }),
              explain_in_pieces(log, [&] { return log.size() + 1; }));
  }
}

TEST(Fuzz, ADamagedLibraryIsReadWithinItsBytes) {
  const std::string intact = file_text(Loader("/bin/sh").open("libdl.so.2")->path);
  ASSERT_EQ(Elf::parse(intact).value_or(Elf()).soname, "libdl.so.2");
  auto random = generator();
  for (int round = 0; round < 2000; ++round) {
    const size_t size = intact.size() - (round % 4 == 0 ? random() % 3000 : 0);
    std::vector<char> bytes(intact.data(), intact.data() + size);
    for (int change = 0; change < 40; ++change) {
      // The headers are at the two ends.
      const size_t from_end = random() % (change == 0 ? 64 : 3000);
      bytes[change % 2 == 0 ? from_end : bytes.size() - 1 - from_end] = static_cast<char>(random());
    }
    const std::string_view file(bytes.data(), bytes.size());
    const Elf elf = Elf::parse(file).value_or(Elf());
    for (const auto& views :
         {elf.needed, elf.imports(), elf.exports(), {elf.rpath, elf.constants}}) {
      for (const std::string_view view : views) {
        ASSERT_TRUE(view.empty() || (view.begin() >= file.begin() && view.end() <= file.end()));
      }
    }
  }
}

}  // namespace
}  // namespace gpuseat::diagnose
