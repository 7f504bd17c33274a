// This decides when a process is due for a turn, and starts the mover that takes it.
#pragma once

#include "placement/protocol.h"

namespace cachex::preload {

// Attaches the plan that the environment names. False if this process is to take no turns.
bool join_keeper();

// Call in a signal handler, with every signal blocked, when a thread has used that much CPU time.
// `registers` are those of the code that was interrupted.
void take_turn_if_due(Duration worked, std::span<const std::uintptr_t> registers);

// Call in a new child, which has none of its parent's threads.
void forget_parents_turns();

// Returns once no turn is under way. None begins afterward.
void end_turns();
bool turns_have_ended();

}  // namespace cachex::preload
