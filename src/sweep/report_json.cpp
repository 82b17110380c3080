#include <nlohmann/json.hpp>

#include "cli/json.hpp"
#include "core/text.hpp"
#include "ledger/codec.hpp"
#include "sweep/report.hpp"

namespace gpuseat::sweep {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* k_states[] = {"pending", "running", "done", "failed", "interrupted"};

std::string as_text(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

template <typename Value>
Json when(bool known, const Value& value) {
  return known ? Json(value) : Json();
}

Json job_json(const Job& job, const Logs& logs) {
  const Result result = job.result.value_or(Result{});
  const auto milliseconds = result.duration.value_or(Duration{}) / std::chrono::milliseconds(1);
  Json gpus = Json::array();
  for (const std::string_view label : split(job.start.gpus, ',')) {
    if (!label.empty()) {
      gpus.push_back(label);
    }
  }
  return {{"id", format_id(job.id)},
          {"line", job.line},
          {"command", std::string(job.command)},
          {"state", k_states[static_cast<size_t>(job.state)]},
          {"exit_status", when(job.result.has_value(), result.status)},
          {"seconds", when(result.duration.has_value(), static_cast<double>(milliseconds) / 1000)},
          {"peak_memory", when(result.peak.has_value(), result.peak.value_or(0))},
          {"out_of_memory", result.out_of_memory},
          {"cause", when(!result.cause.empty(), result.cause)},
          {"title", when(!result.title.empty(), result.title)},
          {"gpus", gpus},
          {"memory", when(job.start.ration.slice != 0, job.start.ration.slice)},
          {"attempts", job.attempts},
          {"ran_now", job.ran_now()},
          {"log", when(job.attempts > 0 || job.result, logs.path_of(log_name(job)))}};
}

}  // namespace

void print_json(const Roster& roster, const Logs& logs, const Error* error, const Printer& print) {
  Json head = error != nullptr ? Json::parse(cli::error_json(*error)) : Json{{"schema", 1}};
  head["logs"] = logs.path();
  for (size_t state = 0; state < std::size(k_states); ++state) {
    head[k_states[state]] = roster.count(static_cast<State>(state));
  }
  std::string opening = as_text(head);
  opening.pop_back();
  print(opening + ",\"jobs\":[");
  for (const Job& job : roster.jobs()) {
    print((&job != roster.jobs().data() ? "," : "") + as_text(job_json(job, logs)));
  }
  print("]}\n");
}

}  // namespace gpuseat::sweep
