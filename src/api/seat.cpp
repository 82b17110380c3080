#include <gpuseat/seat.hpp>

#include "api/library_seat.hpp"

namespace gpuseat {
inline namespace v1 {

Seat::Seat(const Options& options) : m_seat(std::make_unique<LibrarySeat>(options)) {}
Seat::Seat(Seat&& other) noexcept = default;
Seat& Seat::operator=(Seat&& other) noexcept = default;
Seat::~Seat() = default;

std::vector<Gpu> Seat::gpus() const {
  return m_seat ? m_seat->gpus() : std::vector<Gpu>{};
}

void Seat::release() noexcept {
  m_seat.reset();
}

}  // namespace v1
}  // namespace gpuseat
