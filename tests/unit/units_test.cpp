#include "util/units.hpp"

#include <gtest/gtest.h>

#include "util/error.hpp"

namespace gpuseat {
namespace {

using namespace std::chrono_literals;

TEST(Size, EverySpellingIsBinary) {
  for (const char* text : {"8G", "8GB", "8 GiB", "8192m", "8gi", " 8.0g ", "8388608K"}) {
    EXPECT_EQ(parse_size(text).of(0), 8 * k_gib) << text;
  }
  EXPECT_EQ(parse_size("7.5g").of(0), 7680 * k_mib);
  EXPECT_EQ(parse_size(".5G").of(0), 512 * k_mib);
}

TEST(Size, FourQuartersFitAnyCard) {
  const Bytes odd = 24 * k_gib - 3;
  EXPECT_LE(4 * parse_size("25%").of(odd), odd);
  EXPECT_EQ(parse_size("100%").of(odd), odd);
  EXPECT_EQ(parse_size("12.5 %").of(8 * k_gib), k_gib);
}

TEST(Size, RefusesWhatIsAmbiguousOrAbsurd) {
  for (const char* text : {"8", "0.5", "", "G", "-1G", "8GG", "1.2.3G", "1,5G", "101%", "1e3M",
                           "8G4", "99999999999999999999G", "18446744073709551615T", "nanG"}) {
    EXPECT_THROW(parse_size(text), Error) << text;
  }
}

TEST(Duration, AddsUpItsParts) {
  EXPECT_EQ(parse_duration("0"), 0s);
  EXPECT_EQ(parse_duration("250ms"), 250ms);
  EXPECT_EQ(parse_duration("1.5s"), 1500ms);
  EXPECT_EQ(parse_duration("1h 30m"), 90min);
  EXPECT_EQ(parse_duration("99999999999d"), k_never);
  for (const char* text : {"30", "", "s", "-1s", "1h30", "2 weeks"}) {
    EXPECT_THROW(parse_duration(text), Error) << text;
  }
}

TEST(ComputeCapability, ComparesAsNumbers) {
  EXPECT_GT(parse_compute_capability("10.0"), parse_compute_capability("8.9"));
  EXPECT_EQ(parse_compute_capability("8"), (ComputeCapability{8, 0}));
  for (const char* text : {"86", "8.", "sm_80", "8.0.1"}) {
    EXPECT_THROW(parse_compute_capability(text), Error) << text;
  }
}

TEST(Formatting, IsShort) {
  EXPECT_EQ(format_size(512 * k_mib), "512 MiB");
  EXPECT_EQ(format_size(k_gib - 1), "1 GiB");
  EXPECT_EQ(format_size(7680 * k_mib), "7.5 GiB");
  EXPECT_EQ(format_duration(200s), "3m20s");
  EXPECT_EQ(format_duration(125min), "2h05m");
  EXPECT_EQ(format_duration(76h), "3d04h");
}

}  // namespace
}  // namespace gpuseat
