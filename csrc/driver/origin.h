// Where in the user's program something came from. The driver knows nothing of Python, so the
// bindings hand it a function that says.
#pragma once

namespace mapdev::driver {

// Its texts live for ever.
struct Origin {
  const char* op = "";
  const char* site = "";         // Python's innermost frames, a line for each.
  const char* replay_site = "";  // The same for the replay, if the op is part of a graph.
};

// The caller must hold no lock, as this takes the interpreter's.
extern const char* (*current_site)();

}  // namespace mapdev::driver
