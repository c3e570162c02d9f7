// Captured work, which can be run again and again. Its CUDA counterpart is cudaGraphExec_t.
//
// A graph is a list of steps in the order of their capture, which is an order that they can run in.
// So a replay is a single command, and one worker runs all of its kernels.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "abi/random.h"
#include "driver/footprint.h"
#include "driver/origin.h"
#include "driver/record.h"

namespace mapdev::driver {

// What differs from one replay to the next.
struct Bindings {
  // A captured kernel's PhiloxState holds an index into these as its seed, and an offset from it.
  std::vector<PhiloxState> generators = {};
  std::vector<std::byte*> buffers;  // See Graph::unbind.
};

class Graph {
 public:
  struct Node {
    struct Rebinding {
      size_t operand, buffer;
      int64_t offset;
    };

    Record record = {};
    const char* site;
    std::vector<Rebinding> rebindings = {};

    // The launch for one replay. It may lie in `scratch`.
    const Launch& bind(const Bindings& bindings, Record& scratch) const;
  };
  // An event was recorded.
  struct Signal {};
  struct Wait {
    size_t signal;  // Its place among the steps.
  };
  struct Allocation {
    Range range;
    Origin origin;
    bool is_temporary = false;  // Freed before the capture ended.
  };

  struct Step {
    int lane;  // Which of the capturing streams it was on. The capture began on lane 0.
    std::variant<Node, Signal, Wait, Allocation> what;
  };

  explicit Graph(std::vector<Step> steps) : steps_(std::move(steps)) {}

  const std::vector<Step>& steps() const { return steps_; }
  bool has_kernels() const;

  // Whether the memory was allocated during the capture.
  bool allocates(Range range) const;
  // Lets each replay put other memory in the place of `range`, as a graph update does in CUDA. The
  // next of Bindings::buffers says where `anchor` has moved to. Returns the part that is used.
  Range unbind(Range range, std::byte* anchor);
  // The memory that every replay uses.
  void for_each_bound_operand(const std::function<void(const Operand&)>& visit) const;

  // In Graphviz's language.
  std::string to_dot() const;

 private:
  std::vector<Step> steps_;
  size_t buffer_count_ = 0;
};

struct Replay {
  std::shared_ptr<const Graph> graph;
  Bindings bindings;
};

}  // namespace mapdev::driver
