#include "batch/options.hpp"

#include <algorithm>
#include <bit>

#include "util/error.hpp"
#include "util/text.hpp"

namespace gpuseat::batch {
namespace {

BatchSize parse_count(std::string_view text, BatchSize most) {
  const auto count = parse_integer<BatchSize>(trim(text));
  if (!count || *count == 0 || *count > most) {
    throw Error("'{}' will not do", text).with_remedy("give a whole number from 1 to {}", most);
  }
  return *count;
}

Duration parse_trial_time(std::string_view text) {
  const Duration time = parse_duration(text);
  if (time == Duration::zero()) {
    throw Error("a trial needs some time").with_remedy("write it like 30s or 2m");
  }
  return time;
}

void check_sizes(const Sizes& sizes) {
  if (sizes.powers_of_two && !std::has_single_bit(sizes.multiple)) {
    throw request_error("no power of two is a multiple of {}", sizes.multiple)
        .with_remedy("drop --power-of-two or --multiple-of");
  }
  if (sizes.last() == 0) {
    throw request_error("the first size to try would be {}, but the most is {}", sizes.first(),
                        sizes.max.value_or(k_largest_batch))
        .with_remedy("widen the range");
  }
}

}  // namespace

Options parse_options(const std::function<std::optional<std::string>(std::string_view)>& given) {
  const auto parse = [&](std::string_view name, auto parser) {
    const auto text = given(name);
    try {
      return text && *text != "none" ? std::optional(parser(*text)) : std::nullopt;
    } catch (const Error& error) {
      throw option_error(fmt::format("--{}", name), error);
    }
  };
  const auto count = [&](std::string_view name, BatchSize most = k_largest_batch) {
    return parse(name, [most](std::string_view text) { return parse_count(text, most); });
  };

  Sizes sizes{.min = count("min").value_or(1),
              .max = count("max"),
              .multiple = count("multiple-of").value_or(1),
              .powers_of_two = given("power-of-two").has_value()};
  if (sizes.max && sizes.min > *sizes.max) {
    throw request_error("--min {} is above --max {}", sizes.min, *sizes.max)
        .with_remedy("swap them, or leave one out");
  }
  if (const auto samples = count("dataset-size", UINT64_MAX)) {
    const BatchSize tenth = std::max<BatchSize>(*samples / 10, 1);
    if (tenth < sizes.min) {
      throw request_error("a tenth of --dataset-size {} is below --min {}", *samples, sizes.min)
          .with_remedy("use --max instead");
    }
    sizes.max = std::min(tenth, sizes.max.value_or(k_largest_batch));
  }
  check_sizes(sizes);
  return {sizes,
          parse("headroom", parse_size).value_or(parse_size(given("headroom") ? "0" : "10%")),
          parse("trial-time", parse_trial_time).value_or(k_never),
          static_cast<unsigned>(count("trial-steps", 1'000'000).value_or(0))};
}

}  // namespace gpuseat::batch
