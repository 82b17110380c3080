#include "batch/json.hpp"

#include "batch/report.hpp"
#include "util/json.hpp"

namespace gpuseat::batch {
namespace {

Json trial_json(const Search& search, const Trial& trial) {
  const Bytes peak = trial.peaks.empty() ? 0 : trial.peaks[search.tightest_card(trial)];
  return {{"batch_size", trial.size}, {"fits", trial.fits}, {"peak_memory", unless_empty(peak)}};
}

Json answer_json(const Search& search, const Problem& failure) {
  const auto line = failure ? std::nullopt : search.line();
  Json json{{"batch_size", failure ? Json() : Json(search.largest_fit())},
            {"largest_fit", unless_empty(search.largest_fit())},
            {"memory_limits", search.limits()},
            {"memory_fixed", line ? Json(line->fixed) : Json()},
            {"memory_per_sample", line ? Json(line->per_sample) : Json()},
            {"trials", Json::array()}};
  if (failure) {
    json["error"] = error_fields("no_answer", Error(Error::Kind::other, failure));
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

std::string result_json(const Findings& findings) {
  const auto& [search, results, failure] = findings;
  Json json = answer_json(search, failure);
  if (const BatchSize size = largest_sure_fit(results); size != 0) {
    json["largest_fit"] = size;
  }
  for (const TrialResult& result : results) {
    json["trials"].push_back(trial_json(search, result.trial));
    json["trials"].back()["log"] = unless_empty(result.log);
  }
  return answer_line(json);
}

std::vector<Bytes> parse_memory_line(std::string_view line) {
  std::vector<Bytes> memory = sizes_in(field(parse_json(line), "memory"));
  if (memory.empty() || std::ranges::count(memory, 0) > 0) {
    throw request_error("the first line must give each GPU's bytes, like {}",
                        R"({"memory": [8589934592]})");
  }
  return memory;
}

Trial parse_trial_line(std::string_view line, BatchSize size, size_t cards) {
  const Json json = parse_json(line);
  Trial trial{.size = size,
              .fits = field(json, "fits") == true,
              .peaks = sizes_in(field(json, "peaks")),
              .pooled = field(json, "pooled") == true,
              .needs = sizes_in(field(json, "needs"))};
  if (!field(json, "fits").is_boolean() ||
      (trial.peaks.size() != cards && (trial.fits || !trial.peaks.empty())) ||
      (!trial.needs.empty() && trial.needs.size() != trial.peaks.size())) {
    throw request_error("size {} needs a result, with a peak for each GPU, like {}", size,
                        R"({"fits": true, "peaks": [1073741824]})");
  }
  return trial;
}

std::string progress_json(const Search& search) {
  Json json;
  if (const auto size = search.next()) {
    json = {{"try", *size}, {"memory_limits", search.limits()}};
  } else {
    json = answer_json(search, why_no_answer(search));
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
  return answer_line(json);
}

}  // namespace gpuseat::batch
