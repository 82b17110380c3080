#include <gpuseat/seat.hpp>

#include "api/holding.hpp"

namespace gpuseat {
inline namespace v1 {

Seat::Seat(const Options& options) : m_holding(std::make_unique<Holding>(options)) {}
Seat::Seat(Seat&& other) noexcept = default;
Seat& Seat::operator=(Seat&& other) noexcept = default;
Seat::~Seat() = default;

std::vector<Gpu> Seat::gpus() const {
  return m_holding ? m_holding->gpus() : std::vector<Gpu>{};
}

void Seat::release() noexcept {
  m_holding.reset();
}

}  // namespace v1
}  // namespace gpuseat
