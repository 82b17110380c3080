#include "batch/json.hpp"

#include <nlohmann/json.hpp>

#include "batch/report.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace gpuseat::batch {
namespace {

using Json = nlohmann::ordered_json;

std::string as_line(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

Json trial_json(const Search& search, const Trial& trial) {
  const Bytes peak = trial.peaks.empty() ? 0 : trial.peaks[search.tightest_card(trial)];
  return {{"batch_size", trial.size},
          {"fits", trial.fits},
          {"peak_memory", peak != 0 ? Json(peak) : Json()}};
}

Json answer_json(const Search& search, const std::string& failure) {
  const auto line = failure.empty() ? search.line() : std::nullopt;
  Json json{{"schema", 1},
            {"batch_size", failure.empty() ? Json(search.largest_fit()) : Json()},
            {"largest_fit", search.largest_fit() != 0 ? Json(search.largest_fit()) : Json()},
            {"memory_limits", search.limits()},
            {"memory_fixed", line ? Json(line->fixed) : Json()},
            {"memory_per_sample", line ? Json(line->per_sample) : Json()},
            {"trials", Json::array()}};
  if (!failure.empty()) {
    json["error"] = {{"kind", "no_answer"}, {"message", printable(failure)}};
  }
  return json;
}

Json field(const Json& object, const char* name) {
  return object.is_object() ? object.value(name, Json()) : Json();
}

// Empty unless it is a list of sizes.
std::vector<Bytes> sizes_in(const Json& list) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item.get<Bytes>() <= k_largest_size;
  };
  return list.is_array() && std::all_of(list.begin(), list.end(), is_size)
             ? list.get<std::vector<Bytes>>()
             : std::vector<Bytes>();
}

}  // namespace

std::string result_json(const Search& search, std::span<const TrialResult> results,
                        const std::string& failure) {
  Json json = answer_json(search, failure);
  if (const BatchSize size = largest_sure_fit(results); size != 0) {
    json["largest_fit"] = size;
  }
  for (const TrialResult& result : results) {
    json["trials"].push_back(trial_json(search, result.trial));
    json["trials"].back()["log"] = result.log.empty() ? Json() : Json(result.log);
  }
  return as_line(json);
}

std::vector<Bytes> parse_memory_line(std::string_view line) {
  std::vector<Bytes> memory = sizes_in(field(Json::parse(line, nullptr, false), "memory"));
  if (memory.empty() || std::ranges::count(memory, 0) > 0) {
    throw RequestError("the first line must give each GPU's bytes, like {}",
                       R"({"memory": [8589934592]})");
  }
  return memory;
}

Trial parse_trial_line(std::string_view line, BatchSize size, size_t cards) {
  const Json json = Json::parse(line, nullptr, false);
  Trial trial{.size = size,
              .fits = field(json, "fits") == true,
              .peaks = sizes_in(field(json, "peaks")),
              .pooled = field(json, "pooled") == true};
  if (!field(json, "fits").is_boolean() ||
      (trial.peaks.size() != cards && (trial.fits || !trial.peaks.empty()))) {
    throw RequestError("size {} needs a result, with a peak for each GPU, like {}", size,
                       R"({"fits": true, "peaks": [1073741824]})");
  }
  return trial;
}

std::string progress_json(const Search& search) {
  Json json;
  if (const auto size = search.next()) {
    json = {{"schema", 1}, {"try", *size}, {"memory_limits", search.limits()}};
  } else {
    json = answer_json(search,
                       search.outcome() == Search::Outcome::found ? "" : why_no_answer(search));
    for (const Trial& trial : search.trials()) {
      json["trials"].push_back(trial_json(search, trial));
    }
  }
  json["notices"] = Json::array();
  if (!search.trials().empty()) {
    json["notices"].push_back(describe_trial(search, search.trials().back()));
  }
  if (!search.next() && search.outcome() == Search::Outcome::found) {
    json["notices"].push_back(describe_answer(search));
  }
  return as_line(json);
}

}  // namespace gpuseat::batch
