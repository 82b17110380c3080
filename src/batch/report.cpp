#include "batch/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "util/text.hpp"

namespace gpuseat::batch {
namespace {

// A sample's share is often small, and its error is multiplied by the size.
std::string format_sample(Bytes bytes) {
  const bool is_small = bytes < k_mib;
  const Bytes tenths = bytes * 10 / (is_small ? 1024 : k_mib);
  return fmt::format("{}.{} {}", tenths / 10, tenths % 10, is_small ? "KiB" : "MiB");
}

}  // namespace

std::string describe_trial(const Search& search, const Trial& trial) {
  if (!trial.fits) {
    return fmt::format("size {} is too large", trial.size);
  }
  const size_t card = search.tightest_card(trial);
  return fmt::format("size {} fits, {} {} out of {}{}", trial.size,
                     trial.needs.empty() ? "with a peak of" : "and needs",
                     format_size(trial.demands()[card]), format_size(search.limits()[card]),
                     trial.peaks.size() > 1 ? " on the tightest GPU" : "");
}

std::string describe_answer(const Search& search) {
  const BatchSize answer = search.largest_fit();
  std::string text = fmt::format("batch size {}{}, after {}", answer,
                                 answer == search.sizes().last() ? ", the largest allowed" : "",
                                 counted(search.trials().size(), "trial"));
  const auto line = search.line();
  if (!line) {
    return text;
  }
  if (line->per_sample == 0) {
    return text + "; the peak never grew, so check that the size is really used";
  }
  return fmt::format("{}: about {} fixed, and {} per sample", text, format_size(line->fixed),
                     format_sample(line->per_sample));
}

Problem why_no_answer(const Search& search) {
  const Sizes& sizes = search.sizes();
  if (search.outcome() == Search::Outcome::found) {
    return {};
  }
  if (search.outcome() == Search::Outcome::nothing_fits) {
    return {fmt::format("even the minimum, size {}, does not fit in {}", sizes.first(),
                        format_size(std::ranges::min(search.limits()))),
            fmt::format("{}lower --headroom, or ask for more memory",
                        sizes.first() > 1 ? "allow smaller sizes, " : "")};
  }
  const BatchSize since = search.flat_since(Search::k_flat_growth);
  if (since == search.trials().front().size) {
    return {
        fmt::format("GPU memory does not depend on the size, from {} to {}, the last that fitted",
                    since, search.largest_fit()),
        "check that the size is really used, and that memory is not preallocated"};
  }
  return {fmt::format(
              "GPU memory does not depend on the size beyond {}, up to {}, the last that fitted",
              since, search.largest_fit()),
          "if the data ends there, give --dataset-size or --max"};
}

std::string describe_last_fit(const Search& search) {
  return search.largest_fit() != 0
             ? fmt::format("the last size that fitted was {}", search.largest_fit())
             : "no size has fitted";
}

}  // namespace gpuseat::batch
