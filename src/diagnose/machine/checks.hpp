#pragma once

#include "diagnose/examination.hpp"
#include "diagnose/machine/driver_state.hpp"

namespace gpuseat::diagnose {

// Why the driver does not start. False if it does not, and so nothing is known of the cards.
bool check_driver(const DriverState& driver, Examination& examination);

// The cards, the mask, and why CUDA does not start on a working driver.
void check_cards(const DriverState& driver, Examination& examination);

void check_shared_memory(bool has_data_loaders, Examination& examination);

}  // namespace gpuseat::diagnose
