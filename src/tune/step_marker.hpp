#pragma once

#include "job/step_report.hpp"
#include "job/trial.hpp"

namespace gpuseat::tune {

// Counts a job's steps by the lines of its output that hold a text. The output goes through a
// pseudo-terminal, as most programs hold their lines back when they write to a file.
class StepMarker {
public:
  // `log` gets all of the output.
  StepMarker(std::string text, const TrialPlan& plan, const File& log);

  const File& terminal() const { return m_terminal; }
  // Reads for this long, unless the plan's steps are done first.
  void read_for(Duration time);
  const StepReport& report() const { return m_report; }
  // Whether the lines came in a few lumps, so that their times say nothing.
  bool was_buffered() const { return m_lumps < std::min(m_report.steps / 2, 8U); }

private:
  void take_line(Moment time);

  std::string m_text;
  TrialPlan m_plan;
  const File& m_log;
  File m_output;
  File m_terminal;
  Moment m_start = now();
  std::string m_line;
  StepReport m_report;
  unsigned m_lumps = 0;
};

}  // namespace gpuseat::tune
