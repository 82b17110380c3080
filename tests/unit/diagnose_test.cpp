#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <set>

#include "diagnose/advice.hpp"
#include "diagnose/embedded.hpp"
#include "diagnose/files.hpp"
#include "diagnose/log/cleaner.hpp"
#include "diagnose/log/scanner.hpp"
#include "diagnose/python/loader.hpp"
#include "diagnose/releases.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

using namespace std::string_view_literals;

// The same each time, unless --gtest_shuffle and --gtest_repeat make a fuzzer of these tests.
std::mt19937 generator() {
  return std::mt19937(GTEST_FLAG_GET(shuffle) ? testing::UnitTest::GetInstance()->random_seed()
                                              : 1);
}

// The finding, in JSON, of each cause that matched when the log arrives in pieces of the given
// sizes.
std::vector<std::string> scan_in_pieces(std::string_view log, const std::function<size_t()>& size) {
  Scanner scanner;
  scanner.begin_file("log");
  Cleaner cleaner([&](std::string_view text) { scanner.feed(text); });
  while (!log.empty()) {
    const std::string_view piece = log.substr(0, size());
    cleaner.feed(piece);
    log.remove_prefix(piece.size());
  }
  cleaner.finish();
  scanner.end_file();
  std::vector<std::string> found;
  for (size_t index = 0; index < rules().causes.size(); ++index) {
    if (const RuleMatch& match = scanner.matches().causes[index]) {
      Clues clues = match.clues;
      clues.add(scanner.matches().clues);
      found.push_back(report_json({{advise(rules().causes[index], match.evidence, clues)}}));
    }
  }
  return found;
}

std::string read_as_log_file(std::string_view bytes) {
  const std::string path = testing::TempDir() + "gpuseat-log-" + std::to_string(getpid());
  std::ofstream(path) << bytes;
  std::string text;
  read_log_file(path, [&](std::string_view piece) { text += piece; });
  std::remove(path.c_str());
  return text;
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

TEST(LogFile, ConvertsUtf16AcrossItsPieces) {
  // The byte order mark and the padding put a surrogate pair on each side of 64 KiB, and across it.
  for (size_t padding = 32764; padding < 32769; ++padding) {
    std::u16string units = u"\ufeff" + std::u16string(padding, 'x') + u"\U0001F600é█";
    units += {0xd800, 'a', 0xdc00, 'b'};  // halves of pairs, which are left out
    std::string bytes(reinterpret_cast<const char*>(units.data()), 2 * units.size());
    const std::string expected = std::string(padding, 'x') + "\U0001F600é█ab";
    EXPECT_TRUE(read_as_log_file(bytes) == expected) << padding;
    for (size_t index = 0; index < bytes.size(); index += 2) {
      std::swap(bytes[index], bytes[index + 1]);
    }
    EXPECT_TRUE(read_as_log_file(bytes + "c") == expected) << padding;
  }
}

TEST(Scanner, FindsAMessageAtEveryOffset) {
  for (size_t offset = 3040; offset < 3160; ++offset) {
    const std::string log =
        std::string(offset, '\n') + "GPU is \x1b[1mlost" + std::string(4000, ' ');
    const std::string json = join(scan_in_pieces(log, [] { return 61; }), "");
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
    std::string log;
    for (size_t count = random() % 600; count > 0; --count) {
      log += parts[random() % (random() % 8 == 0 ? parts.size() : 23)];
    }
    ASSERT_EQ(scan_in_pieces(log, [&] { return 1 + random() % 900; }),
              scan_in_pieces(log, [&] { return log.size() + 1; }));
  }
}

TEST(Fuzz, AnyBytesAfterAByteOrderMarkBecomeUtf8) {
  auto random = generator();
  for (int round = 0; round < 20; ++round) {
    std::string bytes = "\xff\xfe";
    for (size_t count = 100 + random() % 150000; count > 0; --count) {
      bytes += static_cast<char>(random());
    }
    const std::string text = read_as_log_file(bytes);
    ASSERT_GT(text.size(), bytes.size() / 2);
    ASSERT_NO_THROW(Json(text).dump());  // it throws at invalid UTF-8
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
