#include "job/step_report.hpp"

#include <algorithm>
#include <filesystem>
#include <limits>

#include "util/json.hpp"
#include "util/system.hpp"

namespace gpuseat {
namespace {

// JSON has no NaN, so a loss that is not finite comes as null.
std::vector<double> numbers_in(const Json& report, const char* name) {
  std::vector<double> numbers;
  for (const Json& item : report.value(name, Json())) {
    numbers.push_back(item.is_null() ? std::numeric_limits<double>::quiet_NaN()
                                     : item.get<double>());
  }
  return numbers;
}

StepReport parse_step_report(const Json& json) {
  return {.rank = json.at("rank"),
          .steps = json.at("steps"),
          .is_final = json.value("final", false),
          .is_stopped = json.value("stopped", false),
          .framework = json.value("framework", ""),
          .times = numbers_in(json, "times"),
          .waits = numbers_in(json, "waits"),
          .losses = numbers_in(json, "losses"),
          .traits = json.value("traits", std::set<std::string>()),
          .tensor_peaks = json.value("tensor_peaks", std::vector<Bytes>()),
          .pool_peaks = json.value("pool_peaks", std::vector<Bytes>()),
          .pool_limits = json.value("pool_limits", std::vector<Bytes>()),
          .host_peak = json.value("host_peak", Bytes{0})};
}

}  // namespace

std::vector<StepReport> read_step_reports(const std::string& scratch) {
  std::vector<StepReport> reports;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(scratch, error)) {
    const std::string name = entry.path().filename();
    try {
      if (name.starts_with("steps-") && name.ends_with(".json")) {
        reports.push_back(
            parse_step_report(parse_json(read_file(entry.path(), 16 * k_mib).value_or(""))));
      }
    } catch (const Json::exception&) {
      // The job can write there too.
    }
  }
  std::ranges::sort(reports, [](const StepReport& a, const StepReport& b) {
    return std::pair(a.rank, b.steps) < std::pair(b.rank, a.steps);
  });
  return reports;
}

}  // namespace gpuseat
