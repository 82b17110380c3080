#pragma once

#include "prepare/environment.hpp"

namespace gpuseat::cli {

// What run, env and hold have in common: from a request to the job's environment.
class Seating {
public:
  enum class Mode { preview, claim };

  // `before_waiting` may throw, to spare the user a wait that could only end in failure.
  Seating(const Request& request, Mode mode, const std::function<void()>& before_waiting = {});

  const Environment& environment() const { return m_environment; }

  // Null on the CPU.
  Claim* claim() { return m_claim ? &*m_claim : nullptr; }

  // The claim's devices, with their names and sizes.
  std::vector<Device> describe_devices();

  void close_driver() { m_probe.reset(); }

private:
  void take_seat(const Request& request, Mode mode, const ClaimListener& listener);

  std::optional<Probe> m_probe;
  std::optional<Ledger> m_ledger;
  std::optional<Claim> m_claim;
  Environment m_environment;
};

}  // namespace gpuseat::cli
