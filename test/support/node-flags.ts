/** For a Node process that ends before optimized code would repay its compiling. */
export const SHORT_LIVED = ['--no-opt'];
