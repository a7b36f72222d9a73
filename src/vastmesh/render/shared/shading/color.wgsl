// sRGB's curves. Their powers are minimax polynomials, since `pow` takes a CPU five times as long.

// Within 1 part in 20,000, and exact for black and white.
fn linear_from_srgb(c: vec3f) -> vec3f {
    let high = -0.39877582 + c * (0.49264884 + c * (-0.40679391 + c * 0.14471370));
    let power = 1.0 + (c - 1.0) * (0.99915381 + c * (0.96353122 + c * (0.48208023 + c * high)));
    return select(power, c * (1.0 / 12.92), c <= vec3f(0.04045));
}

// Within 0.002 of a byte's step.
fn srgb_from_linear(light: vec3f) -> vec3f {
    let c = saturate(light);
    let root = sqrt(sqrt(c));
    let high = -0.57748767 + root * (0.28953611 - root * 0.06814799);
    let power = -0.06134008 + root * (0.16202511 + root * (1.25540795 + root * high));
    return select(power, c * 12.92, c <= vec3f(0.0031308));
}

fn packed_color(linear: vec4f) -> u32 {
    return pack4x8unorm(vec4f(srgb_from_linear(linear.rgb), linear.a));
}
