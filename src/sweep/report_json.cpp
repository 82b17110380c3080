
#include "ledger/codec.hpp"
#include "sweep/report.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

namespace gpuseat::sweep {
namespace {

constexpr const char* k_states[] = {"pending", "running", "done", "failed", "interrupted"};

Json job_json(const Job& job, const Logs& logs) {
  const JobResult result = job.result.value_or(JobResult{});
  Json gpus = Json::array();
  for (const std::string_view label : split(job.start.gpus, ',')) {
    if (!label.empty()) {
      gpus.push_back(label);
    }
  }
  return {{"id", format_id(job.id)},
          {"line", job.line},
          {"command", job.command},
          {"state", k_states[static_cast<size_t>(job.state)]},
          {"exit_status", job.result ? Json(result.status) : Json()},
          {"seconds", result.duration ? Json(json_seconds(*result.duration)) : Json()},
          {"peak_memory", or_null(result.peak)},
          {"out_of_memory", result.out_of_memory},
          {"cause", unless_empty(result.cause)},
          {"title", unless_empty(result.title)},
          {"gpus", gpus},
          {"memory", unless_empty(job.start.memory.slice)},
          {"attempts", job.attempts},
          {"ran_now", job.ran_now()},
          {"log", job.attempts > 0 || job.result ? Json(logs.path_of(log_name(job))) : Json()}};
}

}  // namespace

void print_json(const JobTable& table, const Logs& logs, const Error* error, const Printer& print) {
  Json head;
  if (error != nullptr) {
    head["error"] = error_fields(*error);
  }
  head["logs"] = logs.path();
  for (size_t state = 0; state < std::size(k_states); ++state) {
    head[k_states[state]] = table.count(static_cast<State>(state));
  }
  // The jobs are written one by one, in place of the line's end.
  const std::string opening = answer_line(head);
  print(opening.substr(0, opening.rfind('}')) + ",\"jobs\":[");
  for (const Job& job : table.jobs()) {
    print((&job != table.jobs().data() ? "," : "") + json_text(job_json(job, logs)));
  }
  print("]}\n");
}

}  // namespace gpuseat::sweep
