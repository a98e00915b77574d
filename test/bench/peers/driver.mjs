// driver.mjs SYSTEM MEASURE [VARIANT]: takes one measure of one system, and prints each result as a line of JSON.
const [system, measure, variant] = process.argv.slice(2);
const measures = await import(`./${system}.mjs`);
await measures[measure]((result) => console.log(JSON.stringify(result)), variant);
// The daemons that are still running end with the containment.
process.exit();
