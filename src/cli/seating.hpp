#pragma once

#include "prepare/environment.hpp"

namespace gpuseat::cli {

struct CannotExecute {
  int error;
};

// What run, env and hold have in common: from a request to the job's environment.
class Seating {
public:
  enum class Mode { preview, claim };

  // `program` is the one that will run in the seat, if that is known. Throws CannotExecute
  // instead of waiting for one that does not exist.
  Seating(const Request& request, Mode mode, const char* program = nullptr);

  const Environment& environment() const { return m_environment; }

  // Null on the CPU.
  Claim* claim() { return m_claim ? &*m_claim : nullptr; }

  // The claim's devices, with their names and sizes.
  std::vector<Device> describe_devices();

  void close_driver() { m_probe.reset(); }

private:
  void preview(const Request& request, const ClaimListener& listener);
  void take_seat(const Request& request, const char* program, const ClaimListener& listener);

  std::optional<Probe> m_probe;
  std::optional<Ledger> m_ledger;
  std::optional<Claim> m_claim;
  Environment m_environment;
};

}  // namespace gpuseat::cli
