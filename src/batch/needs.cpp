#include "batch/needs.hpp"

#include <algorithm>

#include "job/step_report.hpp"

namespace gpuseat::batch {
namespace {

Bytes total_on(size_t card, const std::vector<StepReport>& reports,
               std::vector<Bytes> StepReport::*field) {
  Bytes total = 0;
  for (const StepReport& report : reports) {
    total += card < (report.*field).size() ? (report.*field)[card] : 0;
  }
  return total;
}

}  // namespace

std::vector<Bytes> read_needs(const std::string& scratch, const std::vector<Bytes>& peaks,
                              const std::vector<Bytes>& limits) {
  std::vector<StepReport> reports = read_step_reports(scratch);
  std::erase_if(reports, [](const StepReport& report) { return report.tensor_peaks.empty(); });
  // A process that has narrowed its mask numbers the cards differently.
  const auto has_every_card = [&](const StepReport& report) {
    return report.tensor_peaks.size() == peaks.size();
  };
  if (reports.empty() || !std::ranges::all_of(reports, has_every_card)) {
    return {};
  }
  std::vector<Bytes> needs;
  for (size_t card = 0; card < peaks.size(); ++card) {
    const Bytes tensors = total_on(card, reports, &StepReport::tensor_peaks);
    const Bytes pool_peak = total_on(card, reports, &StepReport::pool_peaks);
    const Bytes pool_limit = total_on(card, reports, &StepReport::pool_limits);
    if (tensors == 0) {
      needs.push_back(peaks[card]);
    } else if (pool_peak >= tensors && pool_peak <= peaks[card]) {
      needs.push_back(tensors + peaks[card] - pool_peak);
    } else if (pool_limit >= tensors) {
      needs.push_back(tensors + saturating_subtract(limits[card], pool_limit));
    } else {
      return {};
    }
  }
  return needs;
}

}  // namespace gpuseat::batch
