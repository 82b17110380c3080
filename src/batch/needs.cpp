#include "batch/needs.hpp"

#include <algorithm>
#include <filesystem>

#include "util/json.hpp"
#include "util/system.hpp"

namespace gpuseat::batch {
namespace {

// One process's allocator, by card. PyTorch tells how large its pool grew, and TensorFlow and JAX
// how large theirs may grow.
struct PoolReport {
  std::vector<Bytes> tensor_peaks;
  std::vector<Bytes> pool_peaks;
  std::vector<Bytes> pool_limits;
};

std::vector<PoolReport> read_pool_reports(const std::string& scratch) {
  std::vector<PoolReport> reports;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(scratch, error)) {
    const std::string name = entry.path().filename();
    try {
      if (name.starts_with("steps-") && name.ends_with(".json")) {
        const Json json = parse_json(read_file(entry.path(), 16 * k_mib).value_or(""));
        reports.push_back({json.at("tensor_peaks").get<std::vector<Bytes>>(),
                           json.value("pool_peaks", std::vector<Bytes>()),
                           json.value("pool_limits", std::vector<Bytes>())});
      }
    } catch (const Json::exception&) {
      // That process has not used a GPU.
    }
  }
  return reports;
}

Bytes total_on(size_t card, const std::vector<PoolReport>& reports,
               std::vector<Bytes> PoolReport::*field) {
  Bytes total = 0;
  for (const PoolReport& report : reports) {
    total += card < (report.*field).size() ? (report.*field)[card] : 0;
  }
  return total;
}

}  // namespace

std::vector<Bytes> read_needs(const std::string& scratch, const std::vector<Bytes>& peaks,
                              const std::vector<Bytes>& limits) {
  const std::vector<PoolReport> reports = read_pool_reports(scratch);
  // A process that has narrowed its mask numbers the cards differently.
  const auto has_every_card = [&](const PoolReport& report) {
    return report.tensor_peaks.size() == peaks.size();
  };
  if (reports.empty() || !std::ranges::all_of(reports, has_every_card)) {
    return {};
  }
  std::vector<Bytes> needs;
  for (size_t card = 0; card < peaks.size(); ++card) {
    const Bytes tensors = total_on(card, reports, &PoolReport::tensor_peaks);
    const Bytes pool_peak = total_on(card, reports, &PoolReport::pool_peaks);
    const Bytes pool_limit = total_on(card, reports, &PoolReport::pool_limits);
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
