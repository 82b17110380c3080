#include "util/text.hpp"

#include <gtest/gtest.h>

namespace gpuseat {
namespace {

TEST(Printable, EscapesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(printable("\xff\xc0\x80\xe2\x82"), "\\xff\\xc0\\x80\\xe2\\x82");
  EXPECT_EQ(printable("größe 学習"), "größe 学習");
}

TEST(Shorten, CountsColumnsAndKeepsCharactersWhole) {
  EXPECT_EQ(shorten("abcdef", 6), "abcdef");
  EXPECT_EQ(shorten("abcdefg", 6), "abc...");
  EXPECT_EQ(shorten("学習学習", 6), "学...");
  EXPECT_EQ(shorten("abc", 2), "..");
  EXPECT_EQ(shorten("abc", 0), "");
}

TEST(ShellQuote, QuotesOnlyWhereNeeded) {
  EXPECT_EQ(shell_quote("0,1"), "0,1");
  EXPECT_EQ(shell_quote(""), "''");
  EXPECT_EQ(shell_quote("it's $HOME"), "'it'\\''s $HOME'");
}

TEST(Closest, SuggestsOnlyWhatIsNear) {
  const std::vector<std::string> known{"gpus", "memory", "min-memory", "timeout"};
  EXPECT_EQ(closest("memroy", known), "memory");
  EXPECT_EQ(closest("mem", known), "memory");
  EXPECT_EQ(closest("gpu", known), "gpus");
  EXPECT_EQ(closest("MIN_MEMORY", known), "min-memory");
  EXPECT_EQ(closest("colour", known), std::nullopt);
}

}  // namespace
}  // namespace gpuseat
