// Each kernel here makes one pass over a list of tensors, of any floating dtypes and strides.
#include "kernels/optim/optimizers.h"

#include <atomic>

#include "kernels/engine/flat.h"
#include "kernels/engine/groups.h"
#include "kernels/engine/math.h"

namespace mapdev::kernels {
namespace {

constexpr int kMostArrays = 5;

double number_in(const Operand& operand) {
  double value;
  Flat(operand).load(0, 1, &value);
  return value;
}

// Calls `body(arrays, count)` for each tile of [begin, end), and stores the operands that are not
// read-only. The array of an absent operand is null.
template <class T, class Body>
void for_each_tile(Operands operands, int64_t begin, int64_t end, Body body) {
  const Order order = Order::by_stride(operands[0]);
  Flat flats[kMostArrays];
  Tile<T> tiles[kMostArrays];
  for (size_t k = 0; k < operands.size(); ++k) {
    if (operands[k]) flats[k] = Flat(operands[k], order);
  }
  for (int64_t position = begin; position < end; position += kTile) {
    const int64_t count = std::min(kTile, end - position);
    std::array<T*, kMostArrays> arrays{};
    for (size_t k = 0; k < operands.size(); ++k) {
      if (operands[k]) arrays[k] = const_cast<T*>(flats[k].read(position, count, tiles[k].data()));
    }
    body(arrays, count);
    for (size_t k = 0; k < operands.size(); ++k) {
      if (is_written(operands[k].access)) flats[k].store(position, count, arrays[k]);
    }
  }
}

// Calls `body<T>(group, begin, end)` on pieces of each group of `width` operands.
template <class Body>
void for_each_piece(Operands operands, size_t width, Body body) {
  parallel_for_groups(operands, width, [&](size_t index, int64_t begin, int64_t end) {
    const Operands group = operands.subspan(index * width, width);
    dispatch_floating(group[0].dtype,
                      [&]<class T> { body.template operator()<T>(group, begin, end); });
  });
}

// What all optimizers do with a step's first three operands.
struct Step {
  Step(Operands operands, bool maximize)
      : groups(operands[2] && number_in(operands[2]) == 1 ? Operands() : operands.subspan(3)),
        lr(number_in(operands[0])),
        grad_scale(operands[1] ? number_in(operands[1]) : 1),
        sign(maximize ? -1 : 1) {}

  // Unscales a register's worth of gradient in place, and returns the gradient to descend.
  template <class T>
  [[gnu::always_inline]] Vec<T> gradient(T* stored, int64_t count, Vec<T> param,
                                         double weight_decay) const {
    Vec<T> grad = Vec<T>::load(stored, count);
    if (grad_scale != 1) {
      grad = grad / grad_scale;
      grad.store(stored, count);
    }
    return weight_decay != 0 ? fma(param, weight_decay, grad * sign) : grad * sign;
  }

  Operands groups;
  double lr, grad_scale, sign;
};

}  // namespace

void run(const Adam& args, Operands operands) {
  const Step step(operands, args.maximize);
  for_each_piece(step.groups, 6, [&]<class T>(Operands group, int64_t begin, int64_t end) {
    using V = Vec<T>;
    const double number = number_in(group[5]);
    const V step_size = step.lr / (1 - std::pow(args.beta1, number));
    const V correction = 1 / std::sqrt(1 - std::pow(args.beta2, number));
    const V shrink = args.decouples_decay ? 1 - step.lr * args.weight_decay : 1;
    const double decay = args.decouples_decay ? 0 : args.weight_decay;
    const V rest1 = 1 - args.beta1, beta2 = args.beta2, rest2 = 1 - args.beta2, eps = args.eps;

    for_each_tile<T>(group.first(5), begin, end, [=](auto arrays, int64_t length) {
      T *params = arrays[0], *grads = arrays[1], *means = arrays[2], *squares = arrays[3];
      T* peaks = arrays[4];
      for_each_vec<T>(length, [=](int64_t i, auto count) __attribute__((always_inline)) {
        const V param = V::load(params + i, count);
        const V grad = step.gradient(grads + i, count, param, decay);
        V mean = V::load(means + i, count), square = V::load(squares + i, count);
        mean = fma(rest1, grad - mean, mean);
        square = fma(rest2 * grad, grad, square * beta2);
        mean.store(means + i, count);
        square.store(squares + i, count);
        if (peaks) {
          square = maximum(square, V::load(peaks + i, count));
          square.store(peaks + i, count);
        }
        const V change = step_size * mean / fma(sqrt(square), correction, eps);
        (param * shrink - change).store(params + i, count);
      });
    });
  });
}

void run(const Sgd& args, Operands operands) {
  const Step step(operands, args.maximize);
  for_each_piece(step.groups, 3, [&]<class T>(Operands group, int64_t begin, int64_t end) {
    using V = Vec<T>;
    const V lr = step.lr, momentum = args.momentum, undamped = 1 - args.dampening;

    for_each_tile<T>(group, begin, end, [=](auto arrays, int64_t length) {
      T *params = arrays[0], *grads = arrays[1], *velocities = arrays[2];
      for_each_vec<T>(length, [=](int64_t i, auto count) __attribute__((always_inline)) {
        const V param = V::load(params + i, count);
        V grad = step.gradient(grads + i, count, param, args.weight_decay);
        if (velocities) {
          const V past = V::load(velocities + i, count) * momentum;
          const V velocity = args.is_first_step ? grad : fma(grad, undamped, past);
          velocity.store(velocities + i, count);
          grad = args.nesterov ? fma(velocity, momentum, grad) : velocity;
        }
        fma(grad, -lr, param).store(params + i, count);
      });
    });
  });
}

void run(const Adagrad& args, Operands operands) {
  const Step step(operands, args.maximize);
  for_each_piece(step.groups, 4, [&]<class T>(Operands group, int64_t begin, int64_t end) {
    using V = Vec<T>;
    const V lr = step.lr / (1 + (number_in(group[3]) - 1) * args.lr_decay), eps = args.eps;

    for_each_tile<T>(group.first(3), begin, end, [=](auto arrays, int64_t length) {
      T *params = arrays[0], *grads = arrays[1], *sums = arrays[2];
      for_each_vec<T>(length, [=](int64_t i, auto count) __attribute__((always_inline)) {
        const V param = V::load(params + i, count);
        const V grad = step.gradient(grads + i, count, param, args.weight_decay);
        const V sum = fma(grad, grad, V::load(sums + i, count));
        sum.store(sums + i, count);
        (param - lr * grad / (sqrt(sum) + eps)).store(params + i, count);
      });
    });
  });
}

void run(const Unscale&, Operands operands) {
  const double inv_scale = number_in(operands[1]);
  std::atomic<bool> found = false;
  for_each_piece(operands.subspan(2), 1, [&]<class T>(Operands group, int64_t begin, int64_t end) {
    using V = Vec<T>;
    for_each_tile<T>(group, begin, end, [&](auto arrays, int64_t length) {
      const V factor = inv_scale;
      V witness = 0;  // Zero times anything but a finite number is NaN.
      for_each_vec<T>(length, [&, grads = arrays[0]](int64_t i, auto count) {
        const V grad = V::load(grads + i, count);
        witness += grad * 0;
        (grad * factor).store(grads + i, count);
      });
      if (any(isnan(witness))) found = true;
    });
  });
  if (found) *operands[0].data<float>() = 1;
}

void run(const UpdateScale& args, Operands operands) {
  float& scale = *operands[0].data<float>();
  int32_t& good_steps = *operands[1].data<int32_t>();
  if (number_in(operands[2]) != 0) {
    scale *= args.backoff_factor;
    good_steps = 0;
  } else if (++good_steps == args.growth_interval) {
    const float grown = scale * args.growth_factor;
    if (std::isfinite(grown)) scale = grown;
    good_steps = 0;
  }
}

}  // namespace mapdev::kernels
