#pragma once

#include "abi/layout.hpp"
#include "abi/seat_mask.hpp"

// The mask of a process in its seat, and what launchers and --per-rank do to it.
namespace gpuseat::shim {

// What the environment's mask means in the seat. Under --per-rank, any card means the rank's own.
layout::SeatMask current_mask(const layout::Header& seat);

constexpr size_t k_longest_mask = layout::SeatMask::k_most_cards * sizeof(layout::Entry::uuid) + 1;

// As indices where those are safe, since some libraries parse them as integers.
void format_mask(const layout::Header& seat, const layout::SeatMask& mask, char* text);

// For a child, whose CUDA_DEVICE_ORDER may differ from this process's.
void format_whole_seat(const layout::Header& seat, bool in_pci_order, char* text);

// Corrects the variable as a rank starts, since frameworks count devices by it before CUDA starts.
void correct_rank_mask();

}  // namespace gpuseat::shim
