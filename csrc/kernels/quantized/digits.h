// A row of bfloat16 inputs as whole numbers, for a product with 4-bit codes. Nothing is rounded.
//
// The inputs of a group are counted in steps of 2^-23 of the largest, which takes three digits of a
// byte each. That holds every input down to 2^-15 of the largest. The few others are left over.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mapdev::kernels {

struct DigitRow {
  static constexpr int kDigits = 3;
  static constexpr int kUnit = 32;  // The terms that four words of codes hold between them.

  // The bytes of `words[0][i]` meet the codes in the low halves of the bytes of word i.
  struct Digits {
    int32_t words[2][4];
  };
  struct Unit {
    Digits digits[kDigits];
  };
  struct Group {
    float places[kDigits];     // What a one in each digit stands for. Zero if all inputs are.
    int32_t offsets[kDigits];  // The sums of the digits times -8, since a code q stands for q - 8.
    float sum;                 // Of the inputs that are not left over.
  };
  struct Leftover {
    int64_t term;
    float value;
  };

  DigitRow(std::span<const float> inputs, int64_t group);

  std::vector<Unit> units;
  std::vector<Group> groups;
  std::vector<Leftover> leftovers;
};

}  // namespace mapdev::kernels
